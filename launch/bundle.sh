# shellcheck shell=bash
# Packs what a worker needs: this checkout, the user's gin files, and job.sh with the command.
# shellcheck disable=SC2034  # The files that are sourced beside this one read what it sets.

CHECKOUT=${LAUNCH%/*}
SOURCES=(pyproject.toml README.md constraints.txt lljax gin_configs docs launch)

# Sorts FLAGS into GIN_FILES, SEARCH_PATHS and OTHER_FLAGS, and sets MODEL_DIR from them.
read_flags() {
  local word folders binding='(^|[[:space:]])MODEL_DIR *= *([^[:cntrl:]]*)'
  GIN_FILES=() SEARCH_PATHS=(.) OTHER_FLAGS=() MODEL_DIR=''
  set -- ${FLAGS[@]+"${FLAGS[@]}"}
  while (($#)); do
    word=$1
    shift
    case $word in
      --gin_file | --gin_bindings | --gin_search_paths)
        (($#)) || refuse "$word needs a value, as in $word=VALUE."
        word=$word=$1
        shift
        ;;
    esac
    case $word in
      --gin_file=*) GIN_FILES+=("${word#*=}") ;;
      --gin_search_paths=*)
        IFS=, read -r -a folders <<<"${word#*=}"
        SEARCH_PATHS+=(${folders[@]+"${folders[@]}"})
        ;;
      --multiprocess) refuse "Leave out --multiprocess. It is added on a slice." ;;
      *) OTHER_FLAGS+=("$word") ;;
    esac
    if [[ $word == --gin.MODEL_DIR=* ]]; then
      MODEL_DIR=${word#*=}
    elif [[ $word == --gin_bindings=* ]] && matches "${word#*=}" "$binding"; then
      MODEL_DIR=${BASH_REMATCH[2]}
    fi
  done
  MODEL_DIR=${MODEL_DIR#[\"\']}
  MODEL_DIR=${MODEL_DIR%[\"\']}
  ((${#GIN_FILES[@]})) || refuse "Name a config, as in: -- --gin_file=dsi_pp_nq.gin"
}

# find_gin_file NAME: sets FOUND, searching in the order that lljax.config does.
find_gin_file() {
  local folder
  for folder in "${SEARCH_PATHS[@]}" "$CHECKOUT/gin_configs"; do
    if [[ $1 == /* ]]; then FOUND=$1; else FOUND=$folder/$1; fi
    [[ ! -f $FOUND ]] || return 0
  done
  refuse "There is no gin file $1."
}

# pack_includes GIN DEPTH: packs the files that some gin includes, and sets PACKED to that gin with
# their new names. A statement may also be the start of a string, as in a sweep's variants.
pack_includes() {
  local before=$1 after='' name newline=$'\n'
  local include="^(([^#]*[\"'$newline])?[[:space:]]*include +)('[^']*'|\"[^\"]*\")(.*)$"
  while matches "$before" "$include"; do
    before=${BASH_REMATCH[1]} name=${BASH_REMATCH[3]} after=${BASH_REMATCH[4]}$after
    pack_gin_file "${name:1:${#name}-2}" "$2"
    after=${name:0:1}$PACKED${name:0:1}$after
  done
  PACKED=$before$after
}

# pack_gin_file NAME DEPTH: copies a file and all that it includes, and sets PACKED to its name on a
# worker. Only a name that leads out of the search path has to change.
pack_gin_file() {
  local name=$1 depth=$2 file line text='' bom=$'\xef\xbb\xbf'
  ((depth < 32)) || refuse "The gin file $name includes itself."
  find_gin_file "$name"
  file=$FOUND
  if [[ $name == /* || /$name == */../* ]]; then
    OUTSIDERS=$((OUTSIDERS + 1))
    name=outside/$OUTSIDERS/${name##*/}
  fi
  while IFS= read -r line || [[ -n $line ]]; do
    pack_includes "${line#"$bom"}" $((depth + 1))
    text=$text$PACKED$'\n'
  done <"$file"
  file=$SCRATCH/bundle/gin/$name
  mkdir -p "${file%/*}"
  printf '%s' "$text" >"$file"
  PACKED=$name GIN_TEXT=$GIN_TEXT$text
}

# Writes UPLOADS, and sets FINGERPRINT, by which a running job is known to be this one.
# Packing once means that a recreated TPU runs the same code, whatever is edited meanwhile.
make_bundle() {
  local file word bundle=$SCRATCH/bundle words=(--gin_search_paths=bundle/gin) multiprocess=''
  # A worker's credentials come from the metadata server.
  local exports=(NO_GCE_CHECK=false PYTHONUNBUFFERED=1)
  OUTSIDERS=0 GIN_TEXT=''
  for file in "${GIN_FILES[@]}"; do
    pack_gin_file "$file" 0
    words+=("--gin_file=$PACKED")
  done
  [[ -z $TFDS_DIR ]] || exports+=("TFDS_DATA_DIR=$TFDS_DIR")
  words+=(--gin.DOWNLOAD=True)
  for word in ${OTHER_FLAGS[@]+"${OTHER_FLAGS[@]}"}; do
    if [[ $word == --gin_bindings=* ]]; then
      pack_includes "${word#*=}" 0
      word=--gin_bindings=$PACKED
    fi
    words+=("$word")
  done
  ((WORKERS == 1)) || multiprocess=--multiprocess

  local training=(python -m lljax.train "${words[@]}" ${multiprocess:+"$multiprocess"})
  {
    quote export "${exports[@]}" ${VARIABLES[@]+"${VARIABLES[@]}"}
    echo "prepare() { $(quote python bundle/source/launch/prepare.py "${words[@]}"); }"
    echo "train() { $(quote "${training[@]}"); }"
  } >"$bundle/job.sh"
  say "Each worker runs: $(quote "${exports[@]}" "${training[@]}")"
  FINGERPRINT=$(cksum <<<"$(cat "$bundle/job.sh")$GIN_TEXT")
  FINGERPRINT=${FINGERPRINT%% *}

  # Without the variable, macOS's tar adds a ._ file beside each file that has attributes.
  COPYFILE_DISABLE=1 tar -czf "$bundle/source.tar.gz" --exclude=__pycache__ -C "$CHECKOUT" "${SOURCES[@]}"
  COPYFILE_DISABLE=1 tar -cf "$SCRATCH/lljax-bundle.tar" -C "$SCRATCH" bundle
  cp "$LAUNCH/worker.sh" "$SCRATCH/lljax-worker.sh"
  UPLOADS=("$SCRATCH/lljax-bundle.tar" "$SCRATCH/lljax-worker.sh")
}
