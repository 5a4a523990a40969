# Usage: zsh -f press_tab.zsh SHELL SHARE_DIR LINE
# Types the line and a tab into that shell on a terminal, and prints what the line became.
zmodload zsh/zpty
export XDG_DATA_DIRS=$2 SHARE=$2 TERM=xterm RESULT=$2/completed
rm -f $RESULT

case $1 in
  bash)
    zpty shell bash --norc -i
    zpty -w shell '. /usr/share/bash-completion/bash_completion'
    zpty -w shell $'bind -x \'"\\C-t": echo "$READLINE_LINE" >$RESULT; exit\''
    ;;
  zsh)
    zpty shell zsh -f -i
    zpty -w shell 'fpath+=($SHARE/zsh/site-functions); autoload -U compinit; compinit -u -D'
    zpty -w shell 'report() { print -r -- $BUFFER >$RESULT; exit }; zle -N report; bindkey ^T report'
    ;;
  fish)
    # fish needs no terminal.
    fish --no-config -c 'source $SHARE/fish/vendor_completions.d/profctl.fish
      echo (string replace -r "\S*\$" "" $argv)(complete -C $argv)[1]' -- $3
    exit
    ;;
esac

zpty -w shell 'echo READ""Y'
zpty -r shell seen '*READY*'
zpty -w -n shell $3$'\t\C-t'
zpty -r shell >/dev/null
cat $RESULT
