# shellcheck shell=bash
# Checks that a job's data and models can be reached, before a TPU is rented for it.
# The user's machine may have no lljax, so the macros are read from the text of the gin files.

NQ=google-research-datasets/natural_questions
MSMARCO=https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/msmarco.zip
UNCHECKED='Nothing was rented. If the workers can reach what this machine cannot, add --no-check.'

check_reach() {
  local variable name dsi
  command -v curl >/dev/null || refuse "curl is not on PATH. Install it, or add --no-check."
  # The workers have no token but that of --env, so this machine's own would prove nothing.
  HUB=${HF_ENDPOINT:-https://huggingface.co} TOKEN=''
  for variable in ${VARIABLES[@]+"${VARIABLES[@]}"}; do
    case $variable in
      HF_ENDPOINT=*) HUB=${variable#*=} ;;
      HF_TOKEN=*) TOKEN=${variable#*=} ;;
    esac
  done
  HUB=${HUB%/}
  say "Checking that the model and the data can be reached."
  dsi=$(macro CORPORA)
  for variable in MODEL GENERATOR_MODEL; do
    name=$(macro $variable)
    # Outside DSI++, a name with no slash may be a built-in model, such as mlp.
    [[ -z $name || $name == random:* || ($name != */* && -z $dsi) ]] || check_model $variable "$name"
  done
  check_data
}

# macro NAME: prints the value that the job gives a macro, without its quotes. None is empty.
macro() {
  local word value text=$GIN_TEXT newline=$'\n' quoted="^('[^']*'|\"[^\"]*\")"
  for word in ${OTHER_FLAGS[@]+"${OTHER_FLAGS[@]}"}; do
    case $word in
      --gin_bindings=*) text=$text${word#*=}$newline ;;
      --gin.*) text=$text${word#--gin.}$newline ;;
    esac
  done
  value=$(sed -n "s/^$1 *= *//p" <<<"$text" | tail -n 1)
  if matches "$value" "$quoted"; then
    value=${value:1:${#BASH_REMATCH[1]}-2}
  else
    value=$(sed 's/[[:space:]][[:space:]]*#.*//; s/[[:space:]]*$//' <<<"$value")
  fi
  if [[ $value == %* ]] && ((${2:-0} < 8)); then
    macro "${value#%}" $((${2:-0} + 1))
  elif [[ $value != None ]]; then
    printf '%s\n' "$value"
  fi
}

# check_model MACRO NAME
check_model() {
  local revision=main fix='Check the name. A private model needs --env=HF_TOKEN=TOKEN.'
  [[ $2 != *@* ]] || revision=${2#*@}
  case $2 in
    gs://* | /* | .* | '~'* | bundle/*) check_folder "$1" "$2" ;;
    *) fetch "$1, $2" "$HUB/${2%%@*}/resolve/${revision//\//%2F}/config.json" "$TOKEN" "$fix" ;;
  esac
}

check_data() {
  local folder source shard own='Put a copy in a bucket, and give it as --gin.DATA_DIR.'
  folder=$(macro DATA_DIR)
  source=$(macro CORPORA)$(macro TASKS)$(macro DOMAINS)$(macro CORPUS)
  if [[ $source == *@Generated* ]]; then
    return
  elif [[ $source =~ @(Beir|Own|TextFiles|ImageNet) || $(download_flag) == False ]]; then
    [[ -z $folder ]] || check_folder DATA_DIR "$folder"  # Nothing would be downloaded into it.
    return
  elif [[ $folder == gs://* ]]; then
    ! is_in_bucket "$folder" || return 0
    check_folder "DATA_DIR's bucket" "$(cut -d / -f 1-3 <<<"$folder")"
  fi
  case $source in
    @NaturalQuestions*)
      fetch 'Natural Questions' "$HUB/api/datasets/$NQ/tree/main/default" "$TOKEN" "$own"
      shard=$(grep -oE 'default/train-[0-9]+-of-[0-9]+\.parquet' "$SCRATCH/fetched" | tail -n 1) ||
        refuse "$HUB lists no Parquet files of Natural Questions. $own $UNCHECKED"
      fetch 'Natural Questions' "$HUB/datasets/$NQ/resolve/main/$shard" "$TOKEN" "$own" --range 0-3
      ;;
    @MsMarco*) fetch 'MS MARCO' "$MSMARCO" '' "$own" --range 0-3 ;;
  esac
}

# The job is given DOWNLOAD=True, which overrules its gin files but not its flags.
download_flag() {
  GIN_TEXT='' macro DOWNLOAD
}

is_in_bucket() {
  gcloud storage ls "${1%/}/" ${PROJECT:+"--project=$PROJECT"} </dev/null >/dev/null 2>"$SCRATCH/fault"
}

# check_folder WHAT FOLDER
check_folder() {
  case $2 in
    gs://*) is_in_bucket "$2" || refuse "Cannot reach $1, $2: $(<"$SCRATCH/fault") $UNCHECKED" ;;
    bundle/*) ;;
    *) refuse "$1 is the folder $2, which a new TPU does not have. Put it in a bucket. $UNCHECKED" ;;
  esac
}

# fetch WHAT ADDRESS TOKEN FIX [OPTION...]: leaves the answer in $SCRATCH/fetched.
fetch() {
  local what=$1 address=$2 token=$3 fix=$4 status
  shift 4
  # The token goes through the standard input, since other users can read a command's arguments.
  # A server that ignores the range has answered all the same, and is cut short.
  status=$(curl --silent --show-error --location --retry 3 --max-time 60 --max-filesize 10000000 \
    --header @- --write-out '%{http_code}' --output "$SCRATCH/fetched" "$@" "$address" \
    2>"$SCRATCH/fault" <<<"${token:+Authorization: Bearer $token}") || true
  case $status in
    2??) ;;
    408 | 429 | 5??) fail "Could not reach $what: $address answers $status. Try again. $UNCHECKED" ;;
    4??) refuse "Cannot reach $what: $address answers $status. $fix $UNCHECKED" ;;
    *) fail "Could not reach $what at $address: $(tail -n 1 "$SCRATCH/fault"). $UNCHECKED" ;;
  esac
}
