test(
  'linking',
  find_program('linking'),
  args: meson.project_build_root(),
  depends: programs,
  suite: ['install', 'plain'],
  timeout: 300,
)
test('private-prefix', find_program('private-prefix'), suite: ['install', 'plain', 'slow'], timeout: 900)
test('pip', find_program('pip'), args: xportd, suite: ['install', 'plain', 'slow'], timeout: 900)
