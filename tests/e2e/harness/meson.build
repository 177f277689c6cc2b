# A test of real processes is built with `dependencies: harness` and run with `depends: programs`.
programs = []
program_folders = []
foreach name : ['xportd', 'xportctl']
  if is_variable(name)
    programs += get_variable(name)
    program_folders += import('fs').parent(get_variable(name).full_path())
  endif
endforeach

harness_needs = [check, control, dependency('json-c'), dependency('threads'), get_variable('libxportclient', [])]
harness = declare_dependency(
  link_with: static_library(
    'harness',
    'harness.c',
    'host.c',
    'node.c',
    'process.c',
    'stream.c',
    c_args: '-DPROGRAM_FOLDERS="@0@"'.format(':'.join(program_folders)),
    dependencies: harness_needs,
  ),
  dependencies: harness_needs,
)
