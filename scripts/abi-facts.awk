# Turns abidw's XML into one fact a line about the phi_ types and the probe_ variables.

function attribute(key) {
    if (!match($0, " " key "='[^']*'")) return ""
    return substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 4)
}

function define(new_kind) {
    id = attribute("id")
    kind[id] = new_kind
    name[id] = attribute("name")
    base[id] = attribute("type-id")
}

function spell(type,    i, list) {
    if (kind[type] == "pointer") return spell(base[type]) "*"
    if (kind[type] == "const") return spell(base[type]) " const"
    if (kind[type] == "array") return spell(base[type]) "[" bits[type] / 8 " bytes]"
    if (kind[type] != "function") return name[type]
    for (i = 1; i <= count[type]; i++) list = list (i > 1 ? ", " : "") spell(part[type, i])
    return spell(base[type]) " (" list ")"
}

# A struct may grow only if its first field tells the library its size. Fields are numbered so that
# one slipped into the padding between two others is a change.
function print_struct(type,    i) {
    if (field[type, 1] !~ /size$/) print "struct", name[type], "has", bits[type] / 8, "bytes"
    for (i = 1; i <= count[type]; i++)
        printf "struct %s field %02d at %d: %s %s\n", name[type], i, offset[type, i] / 8,
            spell(part[type, i]), field[type, i]
}

/<type-decl /          { define("basic") }
/<typedef-decl /       { define("typedef") }
/<pointer-type-def /   { define("pointer") }
/<qualified-type-def / { define("const") }
/<array-type-def /     { define("array"); bits[id] = attribute("size-in-bits") }
/<function-type /      { define("function"); owner = id; count[id] = 0 }
/<enum-decl /          { define("enum"); owner = id }
/<(class|union)-decl / { define("struct"); owner = id; bits[id] = attribute("size-in-bits") }

/<\/(function-type|class-decl|union-decl|enum-decl)>/ { owner = "" }

/<parameter / && owner { part[owner, ++count[owner]] = attribute("type-id") }
/<return / && owner    { base[owner] = attribute("type-id") }
/<data-member /        { offset[owner, ++count[owner]] = attribute("layout-offset-in-bits") }
/<enumerator name='PHI_/ { print "enumerator", attribute("name"), "=", attribute("value") }

/<var-decl name='probe_/ { probe[substr(attribute("name"), 7)] = attribute("type-id"); next }
/<var-decl / && owner {
    field[owner, count[owner]] = attribute("name")
    part[owner, count[owner]] = attribute("type-id")
}

END {
    for (symbol in probe) print "symbol", symbol, "is", spell(base[probe[symbol]])
    for (type in kind) {
        if (name[type] !~ /^phi_/) continue
        if (kind[type] == "struct" && count[type]) print_struct(type)
        if (kind[type] == "typedef" && spell(base[type]) != name[type])
            print "typedef", name[type], "is", spell(base[type])
    }
}
