# usage: awk -v tools='NAME...' -f mk/list-tools.awk README.md
# Prints TOOL(name, "question") for each tool: those of the README's table first, then the rest.
BEGIN {
	FS = "[ `]*[|][ `]*"
	count = split(tools, names, " ")
	for (i = 1; i <= count; i++)
		left[names[i]] = 1
}

/^\| `[a-z_]+` \| [^|`"\\]+\? \|$/ && $2 in left {
	printf "TOOL(%s, \"%s\")\n", $2, $3
	delete left[$2]
}

END {
	for (i = 1; i <= count; i++)
		if (names[i] in left)
			printf "TOOL(%s, NULL)\n", names[i]
}
