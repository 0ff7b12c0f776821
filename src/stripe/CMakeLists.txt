gfraid_library(stripe
               SOURCES allocator.cc coder.cc corruption_log.cc detour.cc handover.cc
                       inheritance.cc locate.cc loss.cc move.cc read_retries.cc repair.cc
                       slice_check.cc slice_doubts.cc slice_image.cc slice_plan.cc slice_proof.cc
                       slice_sums.cc slice_witness.cc update.cc window.cc
               USES gfraid_codec gfraid_journal)
