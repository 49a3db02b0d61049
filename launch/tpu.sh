#!/usr/bin/env bash
# Trains on a Cloud TPU. docs/launch.md is the guide.
# This and the files that it sources run on the user's machine, so they keep to macOS's bash 3.2.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

LAUNCH=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
source "$LAUNCH/text.sh"
source "$LAUNCH/types.sh"
source "$LAUNCH/key.sh"
source "$LAUNCH/cloud.sh"
source "$LAUNCH/bundle.sh"
source "$LAUNCH/reach.sh"
source "$LAUNCH/provide.sh"
source "$LAUNCH/billing.sh"
source "$LAUNCH/watch.sh"

usage() {
  cat <<'END'
usage: launch/tpu.sh COMMAND NAME [OPTION...] [-- FLAG...]

NAME is the TPU's name. The FLAGs are those of `python -m lljax.train`.

commands:
  run      create, install, train and watch; resume after pre-emption
  start    as run, but return as soon as training has started
  create   only create the TPU
  status   show the state of the TPU and of each worker's job
  logs     follow a worker's log until the current phase ends
  stop     have training save a checkpoint and end; the TPU stays
  delete   delete the TPU, its disks and its queued request, without asking

options:
  --zone=ZONE          default for a v4: us-central2-b
  --project=ID         default: gcloud's
  --type=TYPE          v4-N, v5e-N, v5p-N or v6e-N; default: v4-8, which is one worker with four chips
  --spot               a Spot VM: cheaper, and may be pre-empted
  --queued             wait for the TPU in Google's queue, as a queued resource
  --image=VERSION      default: the one for the type
  --create-flag=FLAG   one more flag for gcloud's create command; repeats
  --internal-ip        reach the workers at their internal addresses
  --tfds-dir=FOLDER    TFDS_DATA_DIR; default: tensorflow_datasets in MODEL_DIR's bucket
  --env=NAME=VALUE     an environment variable for training; repeats
  --retries=N          most restarts and recreations in all; default: 20
  --poll=SECONDS       time between looks at the job; default: 60
  --silence=SECONDS    restart a job that logs nothing for so long; 0: never; default: 1800
  --delete-when-done   delete the TPU after a run that succeeds
  --no-check           rent a TPU without checking that the data and the model can be reached
  --worker=N           whose log to follow; default: 0
  --dry-run            print the gcloud commands, and run none

example:
  launch/tpu.sh run nq --spot -- --gin_file=dsi_pp_nq.gin --gin.MODEL_DIR=gs://BUCKET/nq
END
}

COMMAND='' NAME='' ZONE='' PROJECT='' TYPE=v4-8 IMAGE='' SPOT='' QUEUED='' INTERNAL_IP=''
TFDS_DIR='' RETRIES=20 POLL=60 SILENCE=1800 DELETE_WHEN_DONE='' WORKER=0 DRY_RUN=''
CHECKED=''
CREATE_FLAGS=() VARIABLES=() FLAGS=()

parse_arguments() {
  local word
  while (($#)); do
    word=$1
    shift
    case $word in
      --zone | --project | --type | --image | --create-flag | --tfds-dir | --env | --retries | \
        --poll | --silence | --worker)
        (($#)) || refuse "$word needs a value, as in $word=VALUE."
        word=$word=$1
        shift
        ;;
    esac
    case $word in
      -h | --help) usage && exit ;;
      --zone=*) ZONE=${word#*=} ;;
      --project=*) PROJECT=${word#*=} ;;
      --type=*) TYPE=${word#*=} ;;
      --image=*) IMAGE=${word#*=} ;;
      --create-flag=*) CREATE_FLAGS+=("${word#*=}") ;;
      --tfds-dir=*) TFDS_DIR=${word#*=} ;;
      --env=*) VARIABLES+=("${word#*=}") ;;
      --retries=*) RETRIES=${word#*=} ;;
      --poll=*) POLL=${word#*=} ;;
      --silence=*) SILENCE=${word#*=} ;;
      --worker=*) WORKER=${word#*=} ;;
      --spot) SPOT=1 ;;
      --queued) QUEUED=1 ;;
      --internal-ip) INTERNAL_IP=1 ;;
      --delete-when-done) DELETE_WHEN_DONE=1 ;;
      --no-check) CHECKED=1 ;;
      --dry-run) DRY_RUN=1 ;;
      --) FLAGS+=("$@") && break ;;
      --gin*) refuse "$word is a flag of training. Put -- before the first of them." ;;
      -*) refuse "There is no option $word. See launch/tpu.sh --help." ;;
      *)
        [[ -z $NAME ]] || refuse "Give one command and one name. '$word' is a word too many."
        if [[ -z $COMMAND ]]; then COMMAND=$word; else NAME=$word; fi
        ;;
    esac
  done
}

check_options() {
  local variable count='^(0|[1-9][0-9]*)$' seconds='^[0-9]*\.?[0-9]+$'
  case $COMMAND in
    run | start) ;;
    create | status | logs | stop | delete)
      ((${#FLAGS[@]} == 0)) || refuse "Only run and start take flags of training."
      ;;
    '') usage >&2 && exit 2 ;;
    *) refuse "There is no command '$COMMAND'. See launch/tpu.sh --help." ;;
  esac
  matches "$NAME" '^[[:lower:]]([-[:lower:]0-9]*[[:lower:]0-9])?$' ||
    refuse "'$NAME' is not a name for a TPU. Use lower-case letters, digits and hyphens, as in nq-1."
  read_type
  matches "$RETRIES" "$count" || refuse "--retries takes a whole number, not '$RETRIES'."
  matches "$WORKER" "$count" || refuse "--worker takes a whole number, not '$WORKER'."
  matches "$SILENCE" "$count" || refuse "--silence takes a whole number, not '$SILENCE'."
  matches "$POLL" "$seconds" || refuse "--poll takes a number of seconds, not '$POLL'."
  for variable in ${VARIABLES[@]+"${VARIABLES[@]}"}; do
    matches "$variable" '^[A-Za-z_][A-Za-z0-9_]*=' || refuse "--env takes NAME=VALUE."
  done
  [[ -z $DELETE_WHEN_DONE || $COMMAND == run ]] ||
    refuse "--delete-when-done needs the command run, which waits for the end."
  [[ -n $DRY_RUN ]] || command -v gcloud >/dev/null ||
    refuse "gcloud is not on PATH. Install the Google Cloud CLI, and run \`gcloud auth login\`."
}

# Refuses storage that would lose the run, and picks the folder for TFDS.
check_storage() {
  local bucket='^gs://[^/]+' fix='Add --gin.MODEL_DIR=gs://BUCKET/FOLDER after the --.'
  if ! matches "$MODEL_DIR" "$bucket"; then
    ((WORKERS == 1)) || refuse "The workers of a $TYPE share no disk. $fix"
    [[ -z $SPOT ]] || refuse "A Spot VM loses its disk when it is pre-empted. $fix"
    [[ -z $DELETE_WHEN_DONE ]] || refuse "--delete-when-done would delete the results. $fix"
  else
    TFDS_DIR=${TFDS_DIR:-${BASH_REMATCH[0]}/tensorflow_datasets}
  fi
}

find_tpu() {
  notice_request
  look_at_tpu || fail "Could not list the TPUs in $ZONE."
  [[ $TPU_STATE != ABSENT || -n $DRY_RUN ]] ||
    fail "There is no TPU $NAME in $ZONE. If it is in another zone or project, give that."
}

show_status() {
  find_tpu
  if [[ -z $DRY_RUN ]]; then
    echo "$NAME: $TPU_STATE${TPU_KIND:+, $TPU_KIND}${REQUEST_STATE:+; its request is $REQUEST_STATE}"
    [[ $TPU_STATE == READY ]] || return 0
  fi
  look_at_jobs all || fail "Could not reach the workers of $NAME."
  [[ -n $DRY_RUN ]] || show_jobs
}

main() {
  parse_arguments "$@"
  check_options
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
  case $COMMAND in
    run | start)
      read_flags
      check_storage
      make_bundle
      [[ -n $DRY_RUN ]] || check_key
      train
      ;;
    create)
      [[ -n $DRY_RUN ]] || check_key
      create_tpu || fail "Could not create $NAME."
      [[ -n $DRY_RUN ]] || say "$NAME is billed from when it is ready until: $(hint delete)"
      ;;
    status) show_status ;;
    logs) on_workers "$WORKER" follow ;;
    stop) on_workers all stop ;;
    delete)
      find_tpu
      delete_for_good || fail "Could not delete $NAME, which may still be billing."
      ;;
  esac
}

main "$@"
