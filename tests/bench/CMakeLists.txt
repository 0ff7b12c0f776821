script_test(Bench.Codec quick bench_test.sh test_codec)
script_test(Bench.Array quick bench_test.sh test_array)
script_test(Bench.DestroysNothingOnGivenMembers quick bench_test.sh test_given_members)
