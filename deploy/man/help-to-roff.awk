# Turns --help into roff: headings, options with their descriptions, prose and examples.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/'/, "\\(aq", text)
  return "\\&" text
}

function enter(next_block) {
  if (block == next_block) return
  if (block == "example") print ".EE"
  if (next_block == "prose" || next_block == "example") print ".PP"
  if (next_block == "example") print ".EX"
  block = next_block
}

/^ *$/ { enter(""); next }

/^Usage: / { enter(""); print ".PP\n.B " escaped(substr($0, 8)); next }

/^[A-Z][^.]*:$/ {
  enter("")
  print ".SS " escaped(substr($0, 1, length($0) - 1))
  lists_words = /^(Commands|Exit status):/
  next
}

block != "example" && (/^  -/ || lists_words && /^  [^ ]/) {
  enter("list")
  sub(/^ +/, "")
  gap = match($0, /  +/)
  print ".TP\n.B " escaped(gap ? substr($0, 1, gap - 1) : $0)
  if (gap) print escaped(substr($0, gap + RLENGTH))
  next
}

block == "list" && /^   / { sub(/^ +/, ""); print escaped($0); next }

/^ / { enter("example"); print escaped($0); next }

{ enter("prose"); print escaped($0) }

END { enter("") }
