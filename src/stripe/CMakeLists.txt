gfraid_library(stripe
               SOURCES coder.cc detour.cc findings.cc locate.cc loss.cc mend.cc read_retries.cc
                       slice_check.cc slice_image.cc slice_plan.cc update.cc
               USES gfraid_journal gfraid_codec)
