# shellcheck shell=bash
# The jobs of tools/compare-with-md.
# shellcheck disable=SC2034  # the scripts that source this use the variables

all_jobs=()
declare -A job_hdd_ms job_ssd_ms job_help job_fio job_space base_job

# job NAME HDD_MS SSD_MS HELP [FIO_OPTION]...
# The lengths are in modelled time. The streams have offsets of their own, so none finds another's
# bytes in a cache. The fast writers start over after 4 GiB, since the disks' bytes are in memory.
job() {
    all_jobs+=("$1")
    job_hdd_ms[$1]=$2 job_ssd_ms[$1]=$3 job_help[$1]=$4 job_fio[$1]=${*:5}
    job_space[$1]=used base_job[$1]=$1
}

# variant JOB SPACE HELP adds JOB-SPACE, which finds the space in that state. It never starts over,
# since the space would be used by then.
variant() {
    job "$1-$2" "${job_hdd_ms[$1]}" "${job_ssd_ms[$1]}" "$3" "${job_fio[$1]:+${job_fio[$1]} --time_based=0}"
    job_space[$1-$2]=$2 base_job[$1-$2]=$1
}

in_10g=(--offset=16T --size=10G)
synced=(--bs=4k --ioengine=psync --fdatasync=1)
random_reads=(--rw=randread --bs=4k)
random_writes=(--rw=randwrite --bs=4k --iodepth=32)

stream_offset=10T stream_size=4G

job write 1200 150 '1 MiB in sequence, 8 at a time' \
    --rw=write --bs=1M --iodepth=8 --offset=$stream_offset --size=$stream_size
job write-1m 600 100 'the same, one at a time' --rw=write --bs=1M --offset=11T --size=4G
job write-128k 600 100 'the same of 128 KiB' --rw=write --bs=128k --offset=18T --size=4G
job write-4k 300 50 'the same of 4 KiB, to at most 8 MiB' \
    --rw=write --bs=4k --offset=19T --size=8M --time_based=0
job read 250 50 '1 MiB in sequence, 8 at a time' --rw=read --bs=1M --iodepth=8 --offset=12T
job read-1m 250 50 'the same, one at a time' --rw=read --bs=1M --offset=13T
job random-read 3000 15 '4 KiB, 32 at a time' "${random_reads[@]}" --iodepth=32
job random-read-10g 3000 15 'the same within 10 GiB' "${random_reads[@]}" --iodepth=32 "${in_10g[@]}"
job slow-read 10000 30 'random-read, with one member ten times slower' "${random_reads[@]}" --iodepth=32
job light-read 2000 30 'random 4 KiB, 8 at a time' "${random_reads[@]}" --iodepth=8
job random-write 12000 100 '4 KiB, 32 at a time' "${random_writes[@]}"
job random-write-10g 10000 100 'the same within 10 GiB' "${random_writes[@]}" "${in_10g[@]}"
job fsync 5000 300 'a random 4 KiB write, then fdatasync' --rw=randwrite "${synced[@]}"
job fsync-10g 5000 300 'the same within 10 GiB' --rw=randwrite "${synced[@]}" "${in_10g[@]}"
job fsync-log 3000 200 'the same in sequence' --rw=write "${synced[@]}" --offset=17T
job mixed 1500 150 'write, beside random 4 KiB reads, 4 at a time' \
    --rw=write --bs=1M --iodepth=8 --offset=14T --size=4G \
    --name=reader --exec_prerun=/run/job/await "${random_reads[@]}" --iodepth=4 --end_fsync=0
job rebuild 2000 600 'of one member, with no clients'
job rebuild-loaded 10000 400 'the same under light-read' "${random_reads[@]}" --iodepth=8
job grow 4000 600 'of 4+2 to 6+2, with no clients'

variant write new 'write, into a new array'
variant write trimmed 'write, into space that was used and then discarded'
variant random-write new 'random-write, into a new array'
variant fsync new 'fsync, into a new array'
variant rebuild tenth 'rebuild, until an array that is a tenth full is redundant again'

# The data of rebuild-tenth, in MiB. Each is followed by a gap of nine times its size.
tenth_pieces=(72 16 128 40 96 8 56 112 24 88 48 120 32 64 104 80)
# So that the command's start, and the label's rounds at the end, weigh little.
tenth_pieces+=("${tenth_pieces[@]}" "${tenth_pieces[@]}")

default_jobs=(write write-new read random-read slow-read random-write fsync rebuild rebuild-loaded)

# The job that each is also compared with, on the same array.
declare -A healthy_job=([slow-read]=random-read [rebuild-loaded]=light-read)
