foreach name : ['arm64', 'glibc-2.28']
  test(name, find_program(name), suite: ['portability', 'plain', 'slow'], timeout: 1200)
endforeach
