protobuf_c = dependency('libprotobuf-c')
protoc = find_program('protoc-c')

# Declares proto_control and proto_report.
foreach name : ['control', 'report']
  generated = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
  )
  library = static_library(name + '-pb', generated, dependencies: protobuf_c)
  set_variable(name + '_pb_library', library)
  set_variable('proto_' + name, declare_dependency(
    sources: generated[1],
    link_with: library,
    dependencies: protobuf_c,
    include_directories: root,
  ))
endforeach

control_library = static_library('control', 'control.c', dependencies: proto_control, c_args: strict)
control = declare_dependency(link_with: control_library, dependencies: proto_control)
