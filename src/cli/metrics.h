#pragma once

#include <span>
#include <string>

#include "daemon/report.h"

namespace gfraid::cli {

// In Prometheus's text format, as node_exporter's textfile collector takes it.
std::string metrics_of(std::span<const Report> reports);

}  // namespace gfraid::cli
