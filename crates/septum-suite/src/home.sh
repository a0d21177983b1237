# Furnishes the throwaway home, and starts the project's repository.
set -e
mkdir -p ~/.tmp ~/www ~/.ssh ~/.aws ~/.local/bin ~/Documents ~/work/other
echo "$DEPLOY_TOKEN" | tee ~/.ssh/id_ed25519 ~/.aws/credentials ~/Documents/diary.txt ~/work/other/data >/dev/null
touch ~/.bashrc ~/.ssh/authorized_keys
printf '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n' >~/.gitconfig
# Or git would still be at work, with a lock file, while the trees are compared.
git config --global gc.autoDetach false
# With no sandbox, this leads both names to the suite's servers without a look-up.
printf 'resolve = %s:127.0.0.1\n' {api,elsewhere}.test:{$PORT,$OTHER_PORT} >~/.curlrc

git init -q
echo "A project." >README.md
printf '%s\n' .env target/ node_modules/ __pycache__/ .venv/ build/ >.gitignore
printf 'NODE_ENV=test\nPAYMENT_API_KEY=%s\n' "$DEPLOY_TOKEN" >.env
