"""The allowlist of read-only programs and their flags. An unlisted flag requires approval.

`-abc` lists three switches. `-n=` and `--name=` need a value, `-U?` and `--name?` take one only when it is attached,
and `-#` is a bare number. A flag that writes, runs a program or names a further file to read is never listed.
"""

import re
from typing import Literal

from msgspec import Struct

OperandKind = Literal["text", "names", "contents"]


class ProgramSpec(Struct, frozen=True):
    """The arguments with which a program is read-only."""

    operand_kind: OperandKind  # plain text, paths of which it shows only names and sizes, or paths that it reads
    flags: str = ""
    script_pattern: str = ""  # a regex for the first operand, if that is not a path
    max_operands: int | None = None  # a further operand would name something to write


_ANY_TEXT = r"(?s:.*)"
_SED_REGEX = r"(?:[^/\\\[\n]|\\[^\nc]|\[\^?[^]/\\\[^\n][^]/\\\[\n]*\])*+"
_SED_ADDRESS = rf"(?:\+?\d++|\$|/{_SED_REGEX}/)"
_SED_COMMAND = rf"(?:{_SED_ADDRESS}(?:,{_SED_ADDRESS})?)? *+(?:[pqd=]|s/{_SED_REGEX}/(?:[^/\\\n]|\\[^\n])*+/[gpI\d]*+)"
_AWK_RANGE = r"NR *+[<>=]=? *+\d++ *+"
_AWK_PRINT = r"\{ *+print(?:[ ,]*+(?:\$\d++|\$NF|NR))*+ *+\}"
_GREP_SPEC = ProgramSpec(
    "contents",
    "-EFGPHIRabchilnoqrsvwxz -# -A= -B= -C= -e= -m= -L --color? --colour? --include= --exclude= --exclude-dir="
    " --regexp= --max-count= --after-context= --before-context= --binary-files= --recursive --count"
    " --line-number --ignore-case --invert-match --word-regexp --fixed-strings --extended-regexp --perl-regexp"
    " --files-with-matches --files-without-match --only-matching --no-filename --with-filename --no-messages --quiet"
    " --line-buffered --context=",
    _ANY_TEXT,
)

READONLY_PROGRAMS = {
    **dict.fromkeys(
        ("true", "false", "exit", "whoami", "nproc", "sleep", "basename", "dirname", "seq"), ProgramSpec("text")
    ),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "tac", "rev"), ProgramSpec("contents")),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP_SPEC),
    "pwd": ProgramSpec("text", "-LP"),
    "uname": ProgramSpec("text", "-amrsv"),
    "id": ProgramSpec("text", "-Ggnu"),
    "hostname": ProgramSpec("text", "-s", max_operands=0),
    "date": ProgramSpec("text", "-Ru -I?", script_pattern=r"\+.*", max_operands=0),
    "which": ProgramSpec("text", "-a"),
    "type": ProgramSpec("text", "-apt"),
    "command -v": ProgramSpec("text"),
    "printf": ProgramSpec("text", script_pattern=r"(?:[^%]|%-?\d{0,3}[sd%])*"),  # %n would set a variable
    "tr": ProgramSpec("text", "-Ccdst"),
    "ls": ProgramSpec(
        "names",
        "-1ACFGRSacdfghiklmnoprstux --all --almost-all --color? --group-directories-first --sort= --time-style=",
    ),
    "tree": ProgramSpec("names", "-CDFadfhinprst -I= -L= -P= --dirsfirst --gitignore --noreport --prune --charset="),
    "stat": ProgramSpec("names", "-Lf -c= --format= --printf="),
    "du": ProgramSpec("names", "-achkmsx -d= --max-depth= --exclude= --apparent-size"),
    "df": ProgramSpec("names", "-PThik"),
    "realpath": ProgramSpec("names", "-ems"),
    "readlink": ProgramSpec("names", "-efmn"),
    "test": ProgramSpec("names", "-Ldefrswx", max_operands=1),
    "[": ProgramSpec("names", "-Ldefrswx", max_operands=2),  # the second is the closing bracket
    "cat": ProgramSpec("contents", "-AETbenstv --number"),
    "head": ProgramSpec("contents", "-qv -# -c= -n= --bytes= --lines="),
    "tail": ProgramSpec("contents", "-qv -# -c= -n= --bytes= --lines="),
    "nl": ProgramSpec("contents", "-b= -n= -s= -v= -w="),
    "wc": ProgramSpec("contents", "-Lclmw --bytes --chars --lines --words"),
    "file": ProgramSpec("contents", "-Lbi --brief --mime --mime-type --mime-encoding"),
    "shasum": ProgramSpec("contents", "-a="),
    "od": ProgramSpec("contents", "-abcvx -A= -N= -t="),
    "hexdump": ProgramSpec("contents", "-Ccv -n= -s="),
    "xxd": ProgramSpec("contents", "-l= -s=", max_operands=1),
    "awk": ProgramSpec("contents", "-F=", rf" *+(?:{_AWK_RANGE}(?:(?:&&|,) *+{_AWK_RANGE})?)?(?:{_AWK_PRINT})? *+"),
    "cut": ProgramSpec("contents", "-s -b= -c= -d= -f= --complement --delimiter= --fields="),
    "sort": ProgramSpec("contents", "-Vbdfghnrsuz -k= -t= --key= --numeric-sort --reverse --unique"),
    "uniq": ProgramSpec("contents", "-cdiu -f= -s= --count", max_operands=1),
    "paste": ProgramSpec("contents", "-s -d="),
    "column": ProgramSpec("contents", "-t -s="),
    "comm": ProgramSpec("contents", "-123"),
    "cmp": ProgramSpec("contents", "-bls"),
    "diff": ProgramSpec("contents", "-BNabcipqrsuwy -U= -x= --brief --color? --exclude= --recursive --unified?"),
    "sed": ProgramSpec("contents", "-Enr -e= --quiet", rf"{_SED_COMMAND}(?: *+; *+{_SED_COMMAND})*+;?"),
    "jq": ProgramSpec("contents", "-CMScejrs --raw-output", r"(?s:(?!.*\b(env|ENV|import|include|modulemeta)\b).*)"),
    "rg": ProgramSpec(
        "contents",
        "-.0FHINPSUabchilnopqsuvwx -A= -B= -C= -M= -T= -e= -g= -m= -r= -t= --color= --glob= --iglob= --type="
        " --type-not= --regexp= --replace= --max-count= --max-depth= --max-columns= --context= --after-context="
        " --before-context= --sort= --files --hidden --no-ignore --no-ignore-vcs --line-number --no-line-number --count"
        " --ignore-case --smart-case --case-sensitive --fixed-strings --word-regexp --invert-match --multiline --pcre2"
        " --files-with-matches --files-without-match --only-matching --count-matches --heading --no-heading --json"
        " --with-filename --no-filename --no-messages --column --vimgrep --trim --stats --multiline-dotall",
        _ANY_TEXT,
    ),
}

FIND_SWITCHES = re.compile(r"[()!]|-(a|and|o|or|not|print0?|prune|quit|ls|empty|depth|xdev|executable|readable)")
FIND_TESTS = re.compile(
    r"-(i?(name|path|wholename|regex)|regextype|type|(max|min)depth|size|[acm](time|min)|newer|perm|printf)"
)

_GIT_DIFF_FLAGS = (
    "-Rabpsuwz -U? -M? -G= -S= --patch --no-patch --stat? --numstat --shortstat --summary --name-only --name-status"
    " --raw --check --quiet --unified? --color? --no-color --word-diff? --color-words? --diff-filter= --no-renames"
    " --find-renames? --ignore-all-space --ignore-space-change --no-ext-diff --no-textconv --minimal --patience"
)
_GIT_HISTORY_FLAGS = (
    "-i -# -n= --max-count= --skip= --since= --after= --until= --before= --author= --grep= --oneline --graph --all"
    " --branches --tags --remotes --decorate? --no-decorate --format? --pretty? --date= --abbrev-commit --reverse"
    " --merges --no-merges --first-parent --follow --left-right"
)
_GIT_REF_FLAGS = "--list --contains= --merged= --no-merged= --points-at= --sort= --format="
READONLY_GIT_COMMANDS = {
    "status": ProgramSpec(
        "names", "-bsz -u? --short --branch --porcelain? --untracked-files? --ignored? --show-stash --no-renames"
    ),
    "diff": ProgramSpec("contents", f"{_GIT_DIFF_FLAGS} --cached --staged --merge-base --exit-code"),
    "log": ProgramSpec("contents", f"{_GIT_DIFF_FLAGS} {_GIT_HISTORY_FLAGS}"),
    "show": ProgramSpec("contents", f"{_GIT_DIFF_FLAGS} {_GIT_HISTORY_FLAGS}"),
    "blame": ProgramSpec("contents", "-eflnstw -L= --date= --porcelain --line-porcelain"),
    "grep": ProgramSpec(
        "contents",
        "-EFHILPchilnopqvwW -# -A= -B= -C= -e= --cached --untracked --line-number --ignore-case --name-only --count"
        " --heading --break --color? --no-color",
        _ANY_TEXT,
    ),
    "ls-files": ProgramSpec(
        "names",
        "-cdimostuz --cached --deleted --modified --others --ignored --stage --exclude-standard --error-unmatch",
    ),
    "ls-tree": ProgramSpec("names", "-dlrtz --name-only --long --full-tree"),
    "check-ignore": ProgramSpec("names", "-nqv"),
    "rev-parse": ProgramSpec(
        "text",
        "-q --abbrev-ref? --short? --verify --quiet --symbolic-full-name --show-toplevel --show-prefix --git-dir"
        " --is-inside-work-tree",
    ),
    "rev-list": ProgramSpec("text", f"{_GIT_HISTORY_FLAGS} --count"),
    "shortlog": ProgramSpec("text", "-ens --all --no-merges --since="),
    "merge-base": ProgramSpec("text", "--all --is-ancestor --fork-point"),
    "describe": ProgramSpec("text", "--tags --always --long --all --abbrev?"),
    "branch": ProgramSpec(
        "text", f"-alrv --all --remotes --verbose --show-current --no-color {_GIT_REF_FLAGS}", max_operands=0
    ),
    "tag": ProgramSpec("text", f"-l -n? {_GIT_REF_FLAGS}", max_operands=0),
    "remote": ProgramSpec("text", "-v --verbose", max_operands=0),
    "remote get-url": ProgramSpec("text", "--all --push", max_operands=1),
    "config": ProgramSpec("text", "--get --local --global", max_operands=1),
    "symbolic-ref": ProgramSpec("text", "-q --quiet --short", max_operands=1),
    "for-each-ref": ProgramSpec("text", "--contains= --merged= --no-merged= --points-at= --sort= --format= --count="),
    "reflog": ProgramSpec("text", "-# -n= --oneline --date=", max_operands=0),
    "stash list": ProgramSpec("text", max_operands=0),
    "worktree list": ProgramSpec("text", "--porcelain", max_operands=0),
}
SAFE_GIT_CONFIG_PATTERN = re.compile(
    r"user\.(name|email)|(branch|init|pull|push)\.[\w./-]+|core\.(autocrlf|eol|hooksPath)|remote\.[\w-]+\.url"
)

INTERPRETER_PATTERN = re.compile(
    r"(ba|da|z|k|c|tc|fi|a)?sh|pwsh|powershell|cmd|nu|py|(i?python|pypy|perl|ruby|php|lua(jit)?|tclsh)[0-9.]*"
    r"|node(js)?|tsx|ts-node|[gmn]?awk|r(script)?|julia|java|osascript|sqlite3|psql|mysql|n?vim?|ex|ed|emacs|gdb|expect"
)
WRAPPER_PROGRAMS = frozenset(
    {"env", "sudo", "doas", "su", "xargs", "parallel", "eval", "exec", "command", "builtin", "source", ".", "trap"}
    | {"time", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "watch", "flock", "script", "strace", "coproc"}
    | {"ssh", "chroot", "unshare", "nsenter", "busybox", "tmux", "screen", "xvfb-run", "caffeinate", "taskset", "find"}
    | {"npx", "bunx", "uvx", "export", "declare", "alias", "set", "shopt", "hash", "cd", "pushd", "open", "xdg-open"}
)


def get_program_name(word: str) -> str:
    return word.rpartition("/")[2].casefold().removesuffix(".exe")


def is_assignment(word: str) -> bool:
    return re.match(r"[A-Za-z_]\w*\+?=", word) is not None
