if not get_option('fuzz')
  subdir_done()
endif

fuzzers = {
  'control': ['stage.c'],
  'queue': [],
  'segment': ['stage.c'],
}

# For a longer run, start the program by hand with a folder for its corpus.
foreach name, sources : fuzzers
  program = executable(
    'fuzz_' + name,
    [name + '.c'] + sources,
    link_args: '-fsanitize=fuzzer',
    dependencies: [clients, report],
  )
  test(name, program, args: ['-max_total_time=10', '-max_len=400'], suite: 'fuzz', timeout: 120)
endforeach
