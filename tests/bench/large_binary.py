"""Writes an x86-64 program of any size, in which every function has CFI and a symbol."""
import struct

FUNCTION_BYTES = 1024
DEPTH = 8
BASE, TEXT_OFFSET = 0x400000, 0x1000
ENTRY = BASE + TEXT_OFFSET
FIRST_FUNCTION = ENTRY + FUNCTION_BYTES


def _call_one(hot, stride):
    """Calls one of `hot` functions, by the random number in r14."""
    return (b"\x4d\x69\xf6" + struct.pack("<I", 1103515245) +  # imul $N, %r14, %r14
            b"\x49\xff\xc6\x44\x89\xf0" +  # inc %r14; mov %r14d, %eax
            b"\x48\x69\xc0" + struct.pack("<I", hot) + b"\x48\xc1\xe8\x20" +  # imul; shr $32
            b"\x48\x69\xc0" + struct.pack("<I", stride * FUNCTION_BYTES) +  # imul
            b"\x48\x05" + struct.pack("<I", FIRST_FUNCTION) + b"\xff\xd0")  # add; call *%rax


def _function(call):
    """Gives its code, and its call frame instructions. %edi counts the calls that are left."""
    body = b"\x49\x83\xc0\x01" * 230 + b"\xff\xcf\x74" + bytes([len(call)]) + call  # add; dec; jz
    code = b"\x53\x48\x83\xec\x10" + body + b"\x48\x83\xc4\x10\x5b\xc3"  # push; sub; add; pop; ret
    return code, (b"\x41\x0e\x10\x83\x02\x44\x0e\x20\x03" + struct.pack("<H", len(body) + 4) +
                  b"\x0e\x10\x41\x0e\x08\0\0\0")


def _tables(count, address, size, instructions):
    """.eh_frame_hdr, and .eh_frame after it. The first FDE is the entry's, with no caller."""
    cie = struct.pack("<II", 20, 0) + b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
    frames_at = 12 + 8 * (count + 1)
    header = bytearray(b"\x01\x1b\x03\x3b" + struct.pack("<iI", frames_at - 4, count + 1))
    frames = bytearray(cie)
    for index in range(count + 1):
        start, at = ENTRY + index * FUNCTION_BYTES - address, frames_at + len(frames)
        program = instructions if index else b"\x07\x10\0"
        header += struct.pack("<ii", start, at)
        frames += struct.pack("<IIiIB", 13 + len(program), len(frames) + 4, start - at - 8, size, 0)
        frames += program
    return header, frames + bytes(4)


def _symbols(count, size):
    names, symbols = bytearray(1), bytearray(24)
    for index in range(count + 1):
        symbols += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, ENTRY + index * FUNCTION_BYTES,
                               size)
        names += b"function_of_a_large_program_%d\0" % index if index else b"_start\0"
    return symbols, names


def write(path, megabytes, hot):
    """The program calls `hot` of its functions for ever, which lie evenly all over it."""
    count = megabytes * 10**6 // FUNCTION_BYTES
    call = _call_one(hot, count // hot)
    code, instructions = _function(call)
    entry = b"\xbf" + struct.pack("<I", DEPTH) + call + struct.pack("<Bb", 0xeb, -len(call) - 7)
    text_bytes = (count + 1) * FUNCTION_BYTES
    header, frames = _tables(count, ENTRY + text_bytes, len(code), instructions)
    symbols, names = _symbols(count, len(code))
    titles = b"\0.text\0.eh_frame_hdr\0.eh_frame\0.symtab\0.strtab\0.shstrtab\0"
    # The title, type, flags, size, link, first global symbol and entry size
    sections = [(b".text", 1, 6, text_bytes, 0, 0, 0),
                (b".eh_frame_hdr", 1, 2, len(header), 0, 0, 0),
                (b".eh_frame", 1, 2, len(frames), 0, 0, 0),
                (b".symtab", 2, 0, len(symbols), 5, 1, 24),
                (b".strtab", 3, 0, len(names), 0, 0, 0),
                (b".shstrtab", 3, 0, len(titles), 0, 0, 0)]
    table, offset = bytes(64), TEXT_OFFSET
    for title, kind, flags, size, link, info, entry_size in sections:
        table += struct.pack("<IIQQQQIIQQ", titles.index(title + b"\0"), kind, flags,
                             flags and BASE + offset, offset, size, link, info, 1, entry_size)
        offset += size

    def segment(kind, flags, start, size, alignment):
        return struct.pack("<IIQQQQQQ", kind, flags, start, BASE + start, 0, size, size, alignment)

    tables_at = TEXT_OFFSET + text_bytes
    head = (b"\x7fELF\x02\x01\x01" + bytes(9) +
            struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, ENTRY, 64, offset, 0, 64, 56, 2, 64, 7, 6) +
            segment(1, 5, 0, tables_at + len(header) + len(frames), 0x1000) +
            segment(0x6474e550, 4, tables_at, len(header), 4))  # PT_GNU_EH_FRAME
    with open(path, "wb") as file:
        file.write(head.ljust(TEXT_OFFSET, b"\0") + entry.ljust(FUNCTION_BYTES, b"\xcc"))
        file.writelines([code.ljust(FUNCTION_BYTES, b"\xcc")] * count)
        file.writelines([header, frames, symbols, names, titles, table])
    path.chmod(0o755)
