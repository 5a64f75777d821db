# Fails the shell if any member of a pipeline fails, except by SIGPIPE (141) before a later member.
# `pipefail` cannot do that: it fails `sort | head`, and turns `if big | grep -q x` false.
# These lines are joined into one, so that the shell's line numbers stay those of the user's command.
set -o errtrace -o functrace;
_trimtab_fail() { [ $BASH_SUBSHELL = 0 ] || kill -s USR1 $$; trap - DEBUG EXIT RETURN; exit $1; };
trap 'echo "a pipeline failed in a subshell" >&2; exit 1' USR1;

# The last member, unless the pipeline is a condition. A subshell's SIGPIPE is its parent's to judge.
trap 'case ${#PIPESTATUS[@]},$?,$BASH_SUBSHELL in 1,* | *,141,[1-9]*) ;; *) _trimtab_fail $? ;; esac' ERR;

# The other members: before the next command, or when the function or the (sub)shell ends.
_trimtab_judge='for _trimtab_each in "${PIPESTATUS[@]:0:${#PIPESTATUS[@]}-1}"; do
    case $_trimtab_each in 0 | 141) ;; *) _trimtab_fail $_trimtab_each ;; esac;
done';
trap "$_trimtab_judge" RETURN;
trap 'case ${#PIPESTATUS[@]},$BASH_SUBSHELL in 1,${_trimtab_depth-}) ;; *) '"$_trimtab_judge"';
    [ "${_trimtab_depth-}" = $BASH_SUBSHELL ] || trap "$_trimtab_judge" EXIT;
    _trimtab_depth=$BASH_SUBSHELL ;;
esac' DEBUG;
