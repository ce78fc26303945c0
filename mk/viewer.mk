# The assembler copies viewer/ into this object, which the compiler's dependency files do not know.
$(foreach tree,obj sanitized,$(BUILD)/$(tree)/libtrace/io/page.o): $(wildcard viewer/*)
