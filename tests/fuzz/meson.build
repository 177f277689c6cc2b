if not get_option('fuzz')
  subdir_done()
endif

# After a crash libFuzzer would exit with 77, which Meson takes for a skipped test.
briefly = ['-error_exitcode=1', '-seed=1', '-max_total_time=10', '-max_len=400', '-len_control=0']
fuzzers = {
  'control': ['stage.c'],
  'log': [],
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
  test(name, program, args: briefly, suite: 'fuzz', timeout: 120)
endforeach
