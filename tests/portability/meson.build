foreach name : ['arm64', 'glibc-2.28']
  test(name, find_program(name), suite: ['portability', 'plain', 'slow'], timeout: 1200)
endforeach

old_kernel = executable('old-kernel', 'old_kernel.c')
foreach name : ['delivery', 'feed calls', 'restart']
  test(
    name + ' as on Linux 4.18',
    old_kernel,
    args: e2e_programs[name],
    depends: [programs, ticker],
    suite: ['old-kernel', 'plain', 'slow'],
    timeout: 900,
  )
endforeach
