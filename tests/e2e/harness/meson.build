# A test of real processes is built with `dependencies: harness` and run with `depends: programs`.
programs = [xportd, xportctl]
program_folders = []
foreach program : programs
  program_folders += import('fs').parent(program.full_path())
endforeach

harness_needs = [check, control, dependency('json-c'), dependency('threads'), libxportclient]
harness = declare_dependency(
  link_with: static_library(
    'harness',
    'cgroup.c',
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
