// `damage`: every range of the volume that is on record, and the files that lie there.

#include "array/damage.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/file_finder.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"

namespace gfraid::cli {
namespace {

using FileSets = std::vector<std::set<std::string>>;  // One for each damaged range.

Label present_label(const Directories& directories, const std::string& name, bool is_running) {
  if (!is_running) {
    return assemble_at_rest(directories, name,
                            find_members_at_rest(ConfigFile(directories, name).load()))
        .label;
  }
  const Reply reply = ask_daemon(directories, name, {.command = "label"});
  const std::optional<LabelCopy> copy = decode_label(std::as_bytes(std::span(reply.label)));
  if (!copy) throw Error("{} was stopped meanwhile; try again", name);
  return copy->label;
}

FileSets find_damaged_files(const std::optional<Report>& report,
                            const std::vector<DamagedRange>& list) {
  const std::optional<BlockDevice> device =
      report ? BlockDevice::at(report->block_device) : std::nullopt;
  const std::vector<Mount> mounts = device ? device->mounts() : std::vector<Mount>();
  if (mounts.empty()) {
    throw Error(
        "--files needs a file system that is mounted straight from the array's block device, or "
        "from "
        "a partition of it. Mount it, read-only if you like; or leave out --files for the offsets");
  }
  RangeSet ranges;
  for (const DamagedRange& range : list) ranges.insert(range.bytes);
  FileSets files(list.size());
  const auto note = [&](const std::string& path, Range extent) {
    auto range = std::ranges::upper_bound(list, extent.begin, {},
                                          [](const DamagedRange& one) { return one.bytes.end; });
    for (; range != list.end() && range->bytes.overlaps(extent); ++range)
      files[range - list.begin()].insert(path);
  };
  for (const Mount& mount : mounts) find_files(mount, ranges, note);
  return files;
}

const char* name_of(DamagedRange::Kind kind) {
  return std::array{"lost", "undecided", "unhealed"}[static_cast<size_t>(kind)];
}

void show_files(const std::vector<DamagedRange>& list, const FileSets& files) {
  std::map<std::string, DamagedRange::Kind> worst;
  for (size_t i = 0; i < list.size(); ++i) {
    for (const std::string& path : files[i]) {
      DamagedRange::Kind& kind = worst.try_emplace(path, list[i].kind).first->second;
      kind = std::min(kind, list[i].kind);
    }
  }
  for (const auto& [path, kind] : worst) say("{:9}  {}", name_of(kind), path);
  if (const auto count = std::ranges::count_if(files, &std::set<std::string>::empty)) {
    warn(
        "no file lies in {}. Those are free space, or the file system's own blocks, so check it "
        "too",
        count_of(count, "range"));
  }
}

}  // namespace

ExitCode damage(const Arguments& arguments) {
  const std::optional<Report> report = running_report(arguments.directories, arguments.name);
  const Label label = present_label(arguments.directories, arguments.name, report.has_value());
  const std::vector<DamagedRange> list = list_damage(label);
  const FileSets files =
      arguments.files && !list.empty() ? find_damaged_files(report, list) : FileSets();
  if (label.doubts.is_merged && !list.empty())
    warn("the record was full, so some ranges are only next to damage");

  if (arguments.json) {
    nlohmann::json items = nlohmann::json::array();
    for (size_t i = 0; i < list.size(); ++i) {
      items.push_back({{"offset", list[i].bytes.begin},
                       {"length", list[i].bytes.size()},
                       {"kind", name_of(list[i].kind)}});
      if (arguments.files) items.back()["files"] = files[i];
    }
    emit_json(items);
  } else if (list.empty()) {
    say("{} has no damage on record.", arguments.name);
  } else if (arguments.files) {
    show_files(list, files);
  } else {
    for (const DamagedRange& range : list) {
      say("{:9}  {} bytes at volume offset {}", name_of(range.kind), range.bytes.size(),
          range.bytes.begin);
    }
  }
  return list.empty() ? kExitDone : kExitDegraded;
}

}  // namespace gfraid::cli
