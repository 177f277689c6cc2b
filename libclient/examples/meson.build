pingpong = executable('pingpong', 'pingpong.c', c_args: strict, dependencies: libxportclient)
echo_server = executable(
  'echo-server',
  'echo.c',
  c_args: strict,
  dependencies: [libxportclient, dependency('libevent_core')],
)
