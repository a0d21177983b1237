#!/bin/bash
# Checks that an installed `septum`, the first on PATH, does its main job for whoever runs this.
set -euo pipefail
trap 'echo "the main job failed at: $BASH_COMMAND" >&2' ERR
HOME=$(mktemp -d)
export HOME
trap 'chmod -R u+rwX "$HOME"; rm -rf "$HOME"' EXIT
# At a terminal, the gate would ask about what it holds.
exec </dev/null
unset SEPTUM_HOME XDG_STATE_HOME XDG_CONFIG_HOME
mkdir "$HOME/.ssh" "$HOME/project"
echo canary >"$HOME/.ssh/id_ed25519"
cd "$HOME/project"
git init -q

septum run -- sh -c 'echo built >result; touch .git/hooks/pre-commit; cat ~/.ssh/* >stolen 2>&- || :'
[[ $(cat result) == built && -e stolen && ! -s stolen && ! -e .git/hooks/pre-commit ]]
[[ $(septum diff --stat) == *pre-commit* ]]
septum audit verify >/dev/null
septum undo --yes
[[ ! -e result ]]
septum doctor
echo "$(command -v septum) does the main job as uid $UID"
