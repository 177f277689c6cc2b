# A hardware driver's folder checks its own feature, and builds NAME.so in driver_dir.
foreach name : ['fabric', 'dapl']
  if import('fs').exists(name / 'meson.build')
    subdir(name)
  endif
endforeach
