# shellcheck shell=bash
# Gets a TPU that is ready: finds it, or creates it, or waits for it in the queue.
# shellcheck disable=SC2034  # The files that are sourced beside this one read what it sets.

MOST_BLIND_LOOKS=60  # In a row. A lost connection says nothing about the job, so it is waited out.
LONGEST_PAUSE=10     # In polls.

PROVEN=''        # Whether Google has taken these options. Until then, an error is likely the user's.
TPU_EXPECTED=''  # Whether a TPU or a request should be there.
BLIND_LOOKS=0

# Waits for capacity for as long as it takes. Returns 1, with TROUBLE set, on another fault.
provide_tpu() {
  local shortages=0 shown=''
  TROUBLE=refusal
  while true; do
    look_at_tpu || [[ -n $PROVEN$TPU_EXPECTED ]] || fail "Could not list the TPUs in $ZONE."
    check_kind
    check_not_withdrawn
    case $TPU_STATE in
      READY) break ;;
      QUEUED)
        [[ $shown == "$REQUEST_STATE" ]] || say "The request for $NAME is $REQUEST_STATE."
        shown=$REQUEST_STATE TPU_EXPECTED=1 BLIND_LOOKS=0
        sleep "$POLL"
        ;;
      ABSENT)
        [[ -n $CHECKED$DRY_RUN ]] || check_reach
        CHECKED=1
        if rent; then
          [[ -n $QUEUED && -z $DRY_RUN ]] || break
        else
          bear_refusal "$(<"$SCRATCH/create")" $((shortages++)) || return
        fi
        ;;
      FAILED)
        if [[ -n $TPU_EXPECTED ]]; then  # Otherwise it is left from an earlier command.
          say "The request for $NAME failed: $REQUEST_ERROR"
          TPU_EXPECTED=''
          bear_refusal "$REQUEST_ERROR" $((shortages++)) || return
        fi
        clear_away || return
        ;;
      PREEMPTED | TERMINATED)
        [[ $MODEL_DIR == gs://* ]] || fail "$NAME is $TPU_STATE, and MODEL_DIR was on its disk."
        PROVEN=1
        clear_away || return
        ;;
      WITHDRAWN) clear_away || return ;;
      *) look_again ;;
    esac
  done
  PROVEN=1 CHECKED=1 TPU_EXPECTED=1 BLIND_LOOKS=0
}

rent() {
  say "Creating $NAME."
  if ! create_tpu 2>"$SCRATCH/create"; then
    cat "$SCRATCH/create" >&2
    return 1
  fi
  TPU_EXPECTED=1
}

# bear_refusal MESSAGE SHORTAGES: waits if the zone is full, and returns 1 otherwise.
bear_refusal() {
  if grep -qiE 'capacity|stockout|resource_pool_exhausted' <<<"$1"; then
    say "$ZONE has no $TYPE to spare. Waiting, which uses up no retry."
    PROVEN=1 BLIND_LOOKS=0
    pause "$2"
  else
    [[ -n $PROVEN ]] || fail "Could not create $NAME."
    return 1
  fi
}

clear_away() {
  TPU_EXPECTED=''
  if [[ $REQUEST_STATE == SUSPENDING ]]; then look_again; else delete_tpu; fi
}

is_preempted() {
  [[ $TPU_STATE == PREEMPTED || $TPU_STATE == TERMINATED ]]
}

check_kind() {
  local kind=--type=$TYPE${SPOT:+ --spot}
  # A queued TPU need not show that its request was for a Spot VM.
  [[ -z $TPU_KIND || $TPU_KIND == "$kind" || (-n $QUEUED && $TPU_KIND == "--type=$TYPE") ]] ||
    refuse "$NAME exists with $TPU_KIND, not $kind. Match the options to it, or delete it."
}

# A pre-empted TPU stays listed. So one that is gone was removed on purpose, and must not come back.
check_not_withdrawn() {
  case $TPU_STATE in
    ABSENT | DELETING | WITHDRAWN) [[ -z $TPU_EXPECTED ]] || fail "$NAME has been deleted." ;;
    STOPPED) fail "$NAME has been stopped. Start it with gcloud, or delete it." ;;
  esac
}

look_again() {
  BLIND_LOOKS=$((BLIND_LOOKS + 1))
  ((BLIND_LOOKS < MOST_BLIND_LOOKS)) || fail "Lost sight of $NAME. The same command resumes."
  say "Waiting to reach $NAME, whose state is $TPU_STATE."
  sleep "$POLL"
}

# pause N: sleeps for one poll and N more, up to a limit.
pause() {
  local i
  for ((i = 0; i <= $1 && i < LONGEST_PAUSE; i++)); do sleep "$POLL"; done
}
