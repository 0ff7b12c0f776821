// gfraid: the admin's command line. This file parses it, and the commands are in commands.h.

#include <CLI/CLI.hpp>
#include <map>

#include "base/log.h"
#include "base/process.h"
#include "base/stand_in.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "format/label.h"

namespace gfraid::cli {
namespace {

using Action = ExitCode (*)(const Arguments&);
using Actions = std::map<std::string, Action>;

// Declares the arguments of one command.
class Syntax {
 public:
  Syntax(CLI::App& app, Arguments& arguments) : app_(app), arguments_(arguments) {}

  Syntax& name(bool required = true, const char* spelling = "NAME") {
    parsed(spelling, "The array's name",
           [&name = arguments_.name](const std::string& text) {
             require_valid_name(text);
             name = text;
           })
        ->required(required)
        ->type_name(spelling[0] == '-' ? "NAME" : "");
    return *this;
  }
  Syntax& member(bool required = true) {
    app_.add_option("MEMBER", arguments_.member, "A path, a slot or a UUID")
        ->required(required)
        ->type_name("");
    return *this;
  }
  Syntax& devices(int least, int most = CLI::detail::expected_max_vector_size) {
    app_.add_option("DEVICE", arguments_.devices, "A block device or a regular file")
        ->required(least > 0)
        ->expected(1, most)
        ->type_name("");
    return *this;
  }
  Syntax& flag(const char* spelling, bool Arguments::* field, const char* help) {
    app_.add_flag(spelling, arguments_.*field, help);
    return *this;
  }
  Syntax& overwrite() {
    return flag("--force", &Arguments::force,
                "Overwrite a device that holds data, unless it is in use");
  }
  Syntax& wait() {
    return flag("--wait", &Arguments::wait, "Show the progress, and return when it is done");
  }
  Syntax& table(const char* help) {
    app_.add_option("--table", arguments_.table, help)->type_name("FILE|DEVICE");
    return *this;
  }
  CLI::Option* layout() {
    return app_
        .add_option("--layout", arguments_.layout,
                    "md is one that Linux md can read; rotating spreads every parity")
        ->check(CLI::IsMember({"md", "rotating"}));
  }

  Syntax& json() { return flag("--json", &Arguments::json, "Print JSON"); }

  // An Error from `parse` is reported as a usage error.
  template <class Parse>
  CLI::Option* parsed(const char* spelling, const char* help, Parse parse) {
    return app_.add_option_function<std::string>(spelling, parse, help);
  }
  CLI::App& app() { return app_; }

 private:
  CLI::App& app_;
  Arguments& arguments_;
};

// The arguments in reverse, as CLI11 takes them. A leading "[" gets a "./" before it, or CLI11
// would read the path [a,b] as a list of two.
std::vector<std::string> words_of(int argc, char** argv) {
  std::vector<std::string> words;
  while (--argc > 0) words.push_back((argv[argc][0] == '[' ? "./" : "") + std::string(argv[argc]));
  return words;
}

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", "gfraid " GFRAID_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "Exit codes: 0 done or healthy, 1 degraded or damage found, 2 failed or refused, "
        "3 stopped, 64 wrong usage.");
    declare_provisioning();
    declare_running();
    declare_watching();
    declare_repairs();
    declare_growth();
    declare_tasks();
  }

  int run(int argc, char** argv) {
    try {
      if (argc > 1 && argv[1] == std::string("help")) throw CLI::CallForHelp();
      if (argc > 1 && argv[1][0] != '-') require_command(argv[1]);
      app_.parse(words_of(argc, argv));
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const std::runtime_error& error) {
      const bool is_known = argc > 1 && actions_.contains(argv[1]);
      // A misspelt option is the likely cause of a missing one.
      const std::vector<std::string> unknown = app_.remaining(true);
      warn("{}", unknown.empty() ? error.what() : "did not expect " + unknown.front());
      warn("for help, run: gfraid {}--help", is_known ? argv[1] + std::string(" ") : "");
      return kExitUsage;
    }
    arguments_.command = app_.get_subcommands().front()->get_name();
    arguments_.directories = Directories::from_environment();
    leave_stand_in();
    return actions_.at(arguments_.command)(arguments_);
  }

 private:
  Syntax command(const char* word, Action action, const char* help) {
    actions_[word] = action;
    return {*app_.add_subcommand(word, help)->group(group_), arguments_};
  }

  void require_command(const std::string& word) const {
    if (actions_.contains(word)) return;
    std::vector<std::string_view> words;
    for (const auto& action : actions_) words.emplace_back(action.first);
    const auto meant = closest_word(word, words);
    throw Error("there is no command \"{}\"{}", word,
                meant ? fmt::format("; did you mean \"{}\"?", *meant) : "");
  }

  void set_chunk(const std::string& text) {
    const uint64_t bytes = parse_size(text);
    if (const std::optional<std::string> problem = chunk_problem(bytes)) {
      throw Error("{}", *problem);
    }
    arguments_.chunk_bytes = static_cast<uint32_t>(bytes);
  }

  void declare_provisioning() {
    group_ = "Making and finding arrays";
    Syntax creating =
        command("create", create, "Make an array; the devices get their slots in order");
    creating.name().devices(1).overwrite().flag("--no-checksums", &Arguments::no_checksums,
                                                "Keep no checksum of each block");
    creating.app()
        .add_option("--parity", arguments_.parity_members, "How many members may be lost")
        ->required()
        ->check(CLI::Range(1, kMaxParityChunks));
    creating
        .parsed("--chunk", "A power of two from 4K to 1M; 64K by default",
                [this](const std::string& text) { set_chunk(text); })
        ->type_name("SIZE");
    creating.layout()->capture_default_str();
    creating.flag("--dry-run", &Arguments::dry_run, "Show what it would make, and write nothing");

    command("adopt", adopt, "Take over a Linux md RAID 5 or 6 in place")
        .name()
        .devices(1)
        .flag("--dry-run", &Arguments::dry_run, "Check everything, and write nothing")
        .flag("--force", &Arguments::force, "Adopt afresh what is a gfraid array already");
    command("import", import, "Find arrays on disks from another machine, and write their configs")
        .devices(0)
        .name(false, "--name")
        .flag("--force", &Arguments::force, "Even if they are older than the members known here");
    command("examine", examine, "Show what each device says about itself").devices(1).json();
    Syntax dumping =
        command("dump", dump, "Copy out the volume's bytes, with no daemon, config or GPU");
    dumping.devices(1)
        .flag("--md", &Arguments::as_md, "Read it as Linux md would, whatever labels there are")
        .flag("--trust-parity", &Arguments::trust_parity,
              "Decode missing blocks even from parity that may be wrong")
        .flag("--verify", &Arguments::verify, "Check each row against its parities")
        .flag("--force", &Arguments::force,
              "Read members that have diverged, and blocks that fail their checksums; overwrite a "
              "block device that holds data")
        .table("Where the array's checksums lie, if not on its members");
    dumping.app()
        .add_option("-o,--output", arguments_.output, "Where to; else standard output")
        ->type_name("FILE");
    command("destroy", destroy, "Erase an array's labels and its config")
        .name()
        .flag("--force", &Arguments::force, "Do it; else it only lists the devices");
    command("erase", erase, "Take gfraid's marks off devices that no array needs")
        .devices(1)
        .flag("--force", &Arguments::force, "Even if an array may need them, unless it runs");
    command("rename", rename, "Give a stopped array another name")
        .name()
        .parsed("NEW-NAME", "Its new name",
                [this](const std::string& text) {
                  require_valid_name(text);
                  arguments_.new_name = text;
                })
        ->required()
        ->type_name("");
  }

  void declare_running() {
    group_ = "Running them";
    command("start", start, "Start an array, and wait until it serves")
        .name()
        .flag("--read-only", &Arguments::read_only, "Write nothing to any member")
        .flag("--force", &Arguments::force, "As for gfraidd");
    command("stop", stop, "Stop an array cleanly, unless it is mounted").name();
    command("reload", reload, "Take up the present config, gfraidd and GPU, even while mounted")
        .name();
    Syntax getting = command("get", get, "Show the settings in force");
    getting.name().json().app().add_option("KEY", arguments_.key, "Just this one")->type_name("");
    command("set", set, "Check settings, write them to the config, and reload")
        .name()
        .app()
        .add_option("KEY=VALUE", arguments_.assignments, "An empty value brings back the default")
        ->required()
        ->type_name("");
  }

  void declare_watching() {
    group_ = "Watching them";
    Syntax reporting = command("status", status, "Show one array or all, and what to do next");
    reporting.name(false).json();
    reporting.app()
        .add_flag("--prometheus", arguments_.prometheus, "Print metrics")
        ->excludes("--json");
    CLI::App& measuring =
        command("iostat", iostat, "Show each member's rates and latencies").name().json().app();
    measuring
        .add_option("SECONDS", arguments_.seconds,
                    "Repeat at this interval; else it measures one second")
        ->check(CLI::Range(0.1, 86400.0).description(""))
        ->type_name("");
    measuring.add_option("--count", arguments_.count, "End after so many")
        ->check(CLI::PositiveNumber.description(""));
    command("events", events, "Show what has happened to one array or all").name(false).json();
    command("damage", damage, "List the ranges of the volume that are damaged")
        .name()
        .json()
        .flag("--files", &Arguments::files,
              "Name the files there, on a mounted ext4, XFS or btrfs");
    command("test-alert", test_alert, "Send a test alert").name();
  }

  void declare_repairs() {
    group_ = "Changing members";
    command("fail", fail_or_remove, "Stop using a member")
        .name()
        .member()
        .flag("--force", &Arguments::force, "Even if the array cannot do without it");
    command("remove", fail_or_remove, "Retire a failed member, or a spare").name().member();
    command("clear", clear, "Forget error counts, and a verdict of failing or slow")
        .name()
        .member(false);
    command("add", add_or_replace, "Add a spare, or take back a member that was away")
        .name()
        .devices(1)
        .overwrite()
        .wait();
    command("plug", plug,
            "What udev runs for a member that appears: take it back, or start its array")
        .devices(1, 1);
    command("rebuild", rebuild, "Rebuild the missing members onto devices")
        .name()
        .devices(0)
        .overwrite()
        .wait();
    command("replace", add_or_replace, "Move a member to another device, while it still serves")
        .name()
        .member()
        .devices(1, 1)
        .overwrite()
        .wait();
    command("add-parity", add_or_replace, "Add a parity member")
        .name()
        .devices(1, 1)
        .overwrite()
        .wait();
  }

  void declare_growth() {
    group_ = "Growing them";
    constexpr const char* kDryRun = "Show the new size and about how long it takes; change nothing";
    command("grow", grow_or_reshape,
            "Add data members; or with no device, use the members' full size")
        .name()
        .devices(0)
        .overwrite()
        .flag("--dry-run", &Arguments::dry_run, kDryRun)
        .wait();
    Syntax reshaping = command("reshape", grow_or_reshape, "Change which parities rotate");
    reshaping.name().flag("--dry-run", &Arguments::dry_run, kDryRun).wait().layout()->required();
  }

  void declare_tasks() {
    group_ = "Background tasks";
    Syntax scrubbing =
        command("scrub", scrub, "Find silent corruption, name its member, and heal it");
    scrubbing.name().wait().json().flag("--check-only", &Arguments::check_only, "Heal nothing");
    scrubbing.app()
        .add_flag("--trust-data", arguments_.trust_data,
                  "Where it cannot tell who is wrong, keep the data and rewrite the parities")
        ->excludes("--check-only");
    scrubbing.app()
        .add_flag("--trust-parity", arguments_.trust_parity,
                  "As --trust-data; and where data is missing, accept what the parities give")
        ->excludes("--check-only");
    Syntax summing = command("checksums", checksums, "Give an array checksums, or take them away");
    summing.name().table("Keep them there, and not on the members").overwrite().wait();
    summing.app()
        .add_option("STATE", arguments_.on_or_off, "on or off")
        ->required()
        ->type_name("")
        ->check(CLI::IsMember({"on", "off"}).description(""));
    summing.app().callback([this] {
      if (arguments_.on_or_off == "off" && !arguments_.table.empty()) {
        throw Error("--table goes only with on");
      }
    });
    command("wait", wait, "Show the progress, and return when no task is left").name();
    command("pause", steer_task, "Pause the rebuild, scrub or other task").name();
    command("resume", steer_task, "Let it go on").name();
    command("cancel", steer_task, "End the scrub, or drop the members being rebuilt").name();
    command("limit", steer_task, "Limit the rate of tasks on each member, until the next start")
        .name()
        .parsed("RATE", "Such as 50M, or unlimited",
                [this](const std::string& text) { arguments_.bytes_per_second = parse_rate(text); })
        ->required()
        ->type_name("");
  }

  CLI::App app_{"Software RAID with up to 8 parity disks.", "gfraid"};
  Arguments arguments_;
  Actions actions_;
  const char* group_ = "";
};

}  // namespace
}  // namespace gfraid::cli

int main(int argc, char** argv) {
  int code = gfraid::kExitFailed;
  try {
    gfraid::log::set_level(gfraid::log::Level::warning);
    code = gfraid::cli::Grammar().run(argc, argv);
  } catch (const std::exception& error) {
    gfraid::cli::warn("{}", error.what());
  }
  return gfraid::exit_promptly(code);
}
