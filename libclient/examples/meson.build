pingpong = executable('pingpong', 'pingpong.c', c_args: strict, dependencies: libxportclient)
ticker = executable('ticker', 'ticker.c', c_args: strict, dependencies: libxportclient)
on_libevent = [libxportclient, dependency('libevent_core')]
echo_server = executable('echo-server', 'echo.c', c_args: strict, dependencies: on_libevent)
kv_server = executable('kv-server', 'kv_server.c', c_args: strict, dependencies: on_libevent)
kv_client = executable('kv-client', 'kv_client.c', c_args: strict, dependencies: on_libevent)
