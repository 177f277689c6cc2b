if not is_variable('python_package')
  subdir_done()
endif

python_env = environment({
  'PYTHONPATH': meson.project_build_root() / 'python',
  'PYTHONDONTWRITEBYTECODE': '1',
})
python_env.prepend('PATH', program_folders)

foreach name : ['asyncio', 'loans', 'messages', 'services', 'waits']
  test(
    'python-' + name,
    python,
    args: ['-X', 'dev', '-m', 'unittest', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: python_env,
    depends: [programs, python_package],
    suite: ['python', 'plain'],
    timeout: 300,
  )
endforeach

test(
  'python-stubs',
  python,
  args: ['-m', 'mypy.stubtest', 'xport._core'],
  workdir: meson.project_build_root() / 'python',
  env: python_env,
  depends: python_package,
  suite: ['python', 'plain'],
  timeout: 300,
)
