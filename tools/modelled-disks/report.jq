# Turns the records of in-guest, slurped, into the table of tools/compare-with-md.

# Past these shares, a result says as much about the emulator as about the array.
def most_processor: 0.2;
def most_lateness: 0.05;
# Between the disks' clock and fio's.
def most_drift_seconds: 0.1;

def median: map(values) | sort | if length == 0 then null else
  (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2 end;
def over($divisor): if . == null or $divisor == null or $divisor == 0 then null else . / $divisor end;
def distinct: reduce .[] as $item ([]; if index([$item]) then . else . + [$item] end);

def grown(counter): (.after | counter) - (.before | counter);
def on_disks(counter): grown([.disks[] | counter] | add);

# One record's rates: those of fio's jobs, and a rebuild's or a growth's. That is what the spare
# takes, or the space that it has covered if it went past some.
def samples:
  . as $record
  | grown(.seconds) as $seconds
  | (.job | test("^(rebuild|grow)")) as $is_rebuild
  | {job, array,
     processor: (1 - grown(.skipped_seconds) / $seconds),
     lateness: (grown(.lateness_seconds) | over($record | grown(.latency_seconds))),
     drift: ($seconds - (.fio.jobs[0].job_runtime | over(1000) // $seconds) | fabs),
     wall: grown(.unix_time)}
  + ((select($is_rebuild)
      | {unit: "MB/s", rate: ((.covered_bytes // grown(.disks[-2].written_bytes)) / $seconds / 1e6)}),
     (.fio.jobs[]
      | .jobname as $name
      | ([.read, .write] | max_by(.io_bytes)) as $io
      | {p99: ($io.clat_ns.percentile["99.000000"] | over(1e6)), healthy_job: $record.healthy_job}
      + if $is_rebuild or $name != "clients" then {job: "\($record.job): \($name)"} else {} end
      + if $io.io_bytes > $io.total_ios * 4096 then {unit: "MB/s", rate: ($io.bw_bytes / 1e6)}
        else {unit: "IOPS", rate: $io.iops} end
      # A synced write's time is that of the write and of the sync.
      + if $record.job | startswith("fsync") then
          {p99: (($io.clat_ns.percentile["99.000000"] + .sync.lat_ns.percentile["99.000000"]) / 1e6)}
        else {} end
      + if $name != "clients" then {} else $record
        | {reads: (on_disks(.reads) | over($io.total_ios)),
           writes: (on_disks(.writes) | over($io.total_ios)),
           flushes: (on_disks(.flushes) | over($io.total_ios)),
           written: (on_disks(.written_bytes) | over($io.io_bytes))} end));

# The turns of one job on one array, as one sample.
def combined:
  . as $turns
  | reduce ("rate", "p99", "reads", "writes", "flushes", "written", "wall") as $key
      (.[0]; .[$key] = ($turns | map(.[$key]) | median))
  | .processor = ($turns | map(.processor) | max)
  | .lateness = ($turns | map(.lateness) | max)
  | .drift = ($turns | map(.drift) | max)
  | .spread = (.rate as $rate | $turns | map(.rate)
               | if length > 1 then max - min | over($rate) else null end);

def fixed($digits): if . == null then "-" else
  (. * pow(10; $digits) | round | tostring) as $text
  | (("0" * ($digits + 1 - ($text | length))) // "") + $text
  | if $digits == 0 then . else .[:-$digits] + "." + .[-$digits:] end end;
def figure: fixed(if . == null or . >= 100 then 0 else 1 end);
def percent: if . == null then "-" else (. * 100 | fixed(0)) + "%" end;

def verdict:
  [(select(.processor > most_processor) | "processor"), (select(.lateness > most_lateness) | "late"),
   (select(.drift > most_drift_seconds) | "clock")]
  | if length > 0 then "UNSOUND: " + join(", ") else "" end;

def cells($rows; $reference):
  . as $row
  | def rate_of($job; $array): [$rows[] | select(.job == $job and .array == $array)][0].rate;
  [.job, .array, (.rate | figure), .unit, (.spread | percent),
   (.rate | over(rate_of($row.job; $reference)) | fixed(2)),
   (.rate | over(rate_of($row.healthy_job; $row.array)) | fixed(2)),
   (.p99 | figure), (.reads, .writes, .flushes, .written | fixed(2)),
   (.processor, .lateness | percent), (.wall | fixed(0)), verdict];

def aligned($left_columns):
  (transpose | map(map(length) | max)) as $widths
  | .[] | [to_entries[] | .key as $column | ((" " * ($widths[$column] - (.value | length))) // "") as $gap
           | if $left_columns | index([$column]) then .value + $gap else $gap + .value end]
  | join("  ") | sub(" +$"; "");

[.[] | samples] as $samples
| ($samples | map(.array) | distinct) as $arrays
| [($samples | map(.job) | distinct[]) as $job | $arrays[] as $array
   | $samples | map(select(.job == $job and .array == $array)) | select(length > 0) | combined] as $rows
| [["job", "array", "rate", "", "spread", "of \($arrays[0])", "of healthy", "p99 ms", "reads", "writes",
    "flushes", "written", "cpu", "late", "wall s", ""],
   ($rows[] | cells($rows; $arrays[0]))]
| aligned([0, 1, 3, 15])
