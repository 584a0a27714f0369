import shutil
import subprocess

import pytest

from workbench.cli.main import run_cli

CASES = {
    "omd-tui ski": {"skills"},
    "omd-tui --output-f": {"--output-format"},
    "omd-tui -p hi --mode ": {"plan", "ask", "edits", "auto"},
    "omd-tui -C . skills va": {"validate"},
    "omd-tui skills list --j": {"--json"},
    "omd-tui completion ": {"bash", "zsh", "fish"},
    "omd-tui acp --wire m": {"messages"},
    "omd-tui fix it --mode ": {"plan", "ask", "edits", "auto"},
    "omd-tui -m x compare --output-format m": {"markdown"},
}
BASH = """source "$1"; read -ra COMP_WORDS <<< "$2"; [[ $2 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _omd_tui omd-tui "${COMP_WORDS[COMP_CWORD]}"; printf '%s\\n' "${COMPREPLY[@]}"
"""
# zsh completes only inside its line editor, so a second one runs on a pseudo-terminal and lists what it would add.
ZSH = r"""zmodload zsh/zpty; zpty inner zsh -f -i
zpty -w inner "autoload compinit; compinit -uD; source $1"
zpty -w inner 'compadd() { [[ " $* " == *" -"[OAD]" "* ]] && { builtin compadd "$@"; return }; local -a found;
  builtin compadd -O found "$@"; print -l "" "FOU""ND:"${^found}; builtin compadd "$@" }'
zpty -w inner 'listing() { zle complete-word; print "\nFINI""SHED" }; zle -N listing
  bindkey "^I" listing; echo RE""ADY'
zpty -r inner text '*READY*'; zpty -w -n inner "$2"$'\t'; zpty -r inner text '*FINISHED*'; zpty -d inner
print -r -- $text | tr -d '\r' | sed -n 's/^FOUND://p'
"""
SHELLS = {
    "bash": ["bash", "--norc", "-c", BASH, "bash"],
    "zsh": ["zsh", "-f", "-c", ZSH, "zsh"],
    "fish": ["fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2] | cut -f1"],
}


@pytest.mark.parametrize("shell", SHELLS)
def test_real_shell_completes_commands_flags_and_choices(shell, tmp_path, capsys):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    assert run_cli(["completion", shell]) == 0
    (script := tmp_path / "script").write_text(capsys.readouterr().out)
    for typed, expected in CASES.items():
        completed = subprocess.run(
            [*SHELLS[shell], script, typed], capture_output=True, text=True, timeout=60, cwd=tmp_path
        )
        assert (set(completed.stdout.split()), completed.stderr) == (expected, ""), typed
