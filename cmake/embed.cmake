# Writes OUTPUT: the files under DIRECTORY as a C table of names and bytes.
file(GLOB_RECURSE names RELATIVE "${DIRECTORY}" "${DIRECTORY}/*")
set(arrays "")
set(rows "")
foreach(name IN LISTS names)
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  file(READ "${DIRECTORY}/${name}" bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND arrays "static const char ${identifier}[] = {${bytes}0};\n")
  string(APPEND rows "{\"${name}\", ${identifier}},\n")
endforeach()
file(WRITE "${OUTPUT}"
  "#include \"emit/wrapper.h\"\n${arrays}const tlmi_kernel_file tlmi_kernel_files[] = {\n${rows}{0, 0}};\n")
