#include "daemon/mark_file.h"

#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace gfraid {

std::optional<Mark> read_mark_file(const std::filesystem::path& path, const Uuid& array_uuid) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return std::nullopt;
  std::istringstream words(read_file(path, kBlockBytes));
  std::string uuid;
  Mark mark;
  if (!(words >> uuid >> mark.id >> mark.generation) || !Uuid::parse(uuid)) {
    throw Error(
        "{} is damaged, so nothing shows whether the members are the newest that have run here. If "
        "they are, run: rm {}",
        path.string(), shell_word(path.string()));
  }
  return Uuid::parse(uuid) == array_uuid ? std::optional(mark) : std::nullopt;
}

void write_mark_file(const std::filesystem::path& path, const Uuid& array_uuid, const Mark& mark) {
  write_file_durably(path,
                     fmt::format("{} {} {}\n", array_uuid.to_string(), mark.id, mark.generation),
                     0644, IfExists::replace);
}

}  // namespace gfraid
