gfraid_library(stripe
               SOURCES coder.cc detour.cc findings.cc locate.cc loss.cc mend.cc read_retries.cc
                       slice_check.cc slice_doubts.cc slice_image.cc slice_plan.cc
                       slice_witness.cc update.cc
               USES gfraid_journal gfraid_codec)
