#include <algorithm>
#include <utility>
#include <vector>

#include "addon/blocks.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/jobs.hpp"
#include "addon/task.hpp"
#include "store/file_io.hpp"
#include "store/spilled_run.hpp"

namespace gx::addon {
namespace {

struct MadeRun {
  Run run;
  int64_t rowsTaken = 0;
};

MadeRun makeRun(HeldJob& held) {
  const Outcome outcome = held();
  return {Run(outcome.pieces), outcome.rowsTaken};
}

/// To a NativeRun of src/native/types.ts.
Napi::Value fromRun(Napi::Env env, const MadeRun& made) {
  std::vector<double> blocks;
  for (const BufferRef& block : made.run.blocks)
    blocks.insert(blocks.end(), {static_cast<double>(Blocks::of(env)->add(block)), static_cast<double>(block->size())});
  Napi::Object result = Napi::Object::New(env);
  result["rowsTaken"] = static_cast<double>(made.rowsTaken);
  result["blocks"] = toFloat64Array(env, blocks);
  result["index"] = toFloat64Array(env, made.run.index);
  result["headers"] = toByteArray(env, made.run.headers);
  return result;
}

Napi::Value packRun(const Napi::CallbackInfo& info) { return runJob(info[0].As<Napi::Object>(), makeRun, fromRun); }

Napi::Value packRunNow(const Napi::CallbackInfo& info) {
  HeldJob held = toJob(info[0].As<Napi::Object>());
  return fromRun(info.Env(), makeRun(held));
}

/// Runs `work` on the thread pool, and resolves to undefined.
template <typename Work>
Napi::Value doInBackground(Napi::Env env, Work work) {
  return runInBackground(
      Napi::Object::New(env), [work = std::move(work)] { return work(), true; },
      [](Napi::Env after, bool) { return after.Undefined(); });
}

int toFile(Napi::Value descriptor) { return static_cast<int>(toInteger(descriptor)); }

Napi::Value spillRun(const Napi::CallbackInfo& info) {
  const auto spec = info[2].As<Napi::Object>();
  Run run;
  run.blocks = toBuffers(spec.Get("blocks"));
  run.index = toVector<std::vector<IndexRow>>(spec.Get("index"));
  run.headers = toVector<std::vector<uint8_t>>(spec.Get("headers"));
  return doInBackground(info.Env(), [file = toFile(info[0]), offset = toInteger(info[1]), run = std::move(run),
                                     buckets = toInteger(info[3])] { writeRun(file, offset, run, buckets); });
}

/// See PieceQuery in src/native/types.ts.
struct Query {
  struct RunPlace {
    double file;
    double offset;
    double pieces;
  };

  explicit Query(Napi::Object spec)
      : runs(toVector<std::vector<RunPlace>>(spec.Get("runs"))),
        buckets(toInteger(spec.Get("buckets"))),
        bucket(toInteger(spec.Get("bucket"))),
        first(toInteger(spec.Get("first"))),
        maxBytes(toInteger(spec.Get("maxBytes"))),
        maxPieces(toInteger(spec.Get("maxPieces"))) {}

  std::vector<double> operator()() const {
    std::vector<double> words(2);
    const auto put = [&words](auto... values) { (words.push_back(static_cast<double>(values)), ...); };
    int64_t bytes = 0;
    int64_t pieces = 0;
    for (const auto [file, offset, count] : runs) {
      const SpilledRun run{static_cast<int>(file), static_cast<int64_t>(offset), static_cast<int64_t>(count)};
      const bool tookAll = findPieces(run, buckets, bucket, words[0] == 0 ? first : 0, [&](const SpillEntry& entry) {
        if (pieces > 0 && (pieces >= maxPieces || bytes + entry.size > maxBytes)) {
          words[1] = entry.number;
          return false;
        }
        put(0, run.file, entry.offset, entry.size, entry.headerSize, entry.checksum);
        bytes += entry.size;
        return ++pieces > 0;
      });
      if (!tookAll) break;
      ++words[0];
    }
    return words;
  }

  std::vector<RunPlace> runs;
  uint32_t buckets;
  uint32_t bucket;
  uint32_t first;
  int64_t maxBytes;
  int64_t maxPieces;
};

Napi::Value findSpilled(const Napi::CallbackInfo& info) {
  return runInBackground(Napi::Object::New(info.Env()), Query(info[0].As<Napi::Object>()), toFloat64Array<double>);
}

Napi::Value discardExtent(const Napi::CallbackInfo& info) {
  return doInBackground(info.Env(), [file = toFile(info[0]), offset = toInteger(info[1]), size = toInteger(info[2])] {
    punchHole(file, offset, size);
  });
}

}  // namespace

void exportRuns(Napi::Env env, Napi::Object exports) {
  exports["packRun"] = exported(env, packRun);
  exports["packRunNow"] = exported(env, packRunNow);
  exports["spillRun"] = exported(env, spillRun);
  exports["findSpilled"] = exported(env, findSpilled);
  exports["discardExtent"] = exported(env, discardExtent);
}

}  // namespace gx::addon
