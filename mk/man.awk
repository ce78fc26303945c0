# usage: TOOL --help | awk -f mk/man.awk - docs/man/options.roff docs/man/TOOL.8
# Prints the page, with the help's rows as its OPTIONS. options.roff describes the longer texts.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	return "\\&" text
}

# The long option, or else the first word.
function key_of(spelling,    words) {
	split(spelling, words, /,? /)
	return words[2] ~ /^--/ ? words[2] : words[1]
}

function read_help(    width) {
	if (/^Examples:/)
		past_rows = 1
	if (past_rows || FNR <= 3 || !NF)
		return
	if (/^[^ ]/) {
		headings[rows + 1] = substr($0, 1, length($0) - 1)
		return
	}
	if (substr($0, 1, HELP_COLUMN) ~ /^ *$/) { # the row above was too wide for its column
		spellings[rows] = whole_row
		texts[rows] = substr($0, HELP_COLUMN + 1)
	} else {
		whole_row = $0
		width = $1 ~ /^-/ ? HELP_COLUMN : 2 + length($1)
		spellings[++rows] = substr($0, 1, width)
		texts[rows] = substr($0, width + 1)
	}
	gsub(/^ +| +$/, "", spellings[rows])
	sub(/^ +/, "", texts[rows])
	has[key_of(spellings[rows])] = 1
}

function read_note() {
	if ($1 == ".OPTION") {
		key = NF == 2 || ($4 in has) == ($3 == "with") ? $2 : ""
		if (file == 3 && !($2 in has))
			fail($2 " is not in the tool's help")
	} else if (file == 3 && key == "") {
		fail("this section is generated; a longer text must follow .OPTION --name")
	} else if ($1 != ".\\\"") {
		notes[key] = notes[key] $0 "\n"
	}
}

function fail(message) {
	print FILENAME ":" FNR ": " message >"/dev/stderr"
	exit 1
}

function print_options(    row, note) {
	if (!rows)
		fail("the tool gave no help")
	for (row = 1; row <= rows; row++) {
		if (row in headings)
			print ".SS " headings[row]
		print ".TP\n\\fB" escaped(spellings[row]) "\\fR\n" escaped(texts[row])
		if ((note = notes[key_of(spellings[row])]) != "")
			printf ".br\n%s", note
	}
}

BEGIN { HELP_COLUMN = 31 }
{ file = FILENAME == ARGV[3] ? 3 : FILENAME == ARGV[2] ? 2 : 1 }
file == 1 { read_help(); next }
file == 3 && /^\.SH/ {
	if (in_options)
		print_options()
	in_options = $2 == "OPTIONS"
	key = ""
	print
	next
}
file == 2 || in_options { read_note(); next }
{ print }
