#include "snapshot.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfo.h"

using namespace llvm;

namespace passboard {
namespace {

// Bitcode holds only constants in use, so a snapshot hangs the dead ones on this global.
constexpr char kDeadConstantHolder[] = "passboard.dead.constants";

std::unique_ptr<OwnedModule> parse(StringRef bitcode) {
  auto owned = std::make_unique<OwnedModule>();
  auto parsed = parseBitcodeFile(MemoryBufferRef(bitcode, "-"), *owned->context);
  if (!parsed) throw Refusal("not LLVM 10 bitcode: " + toString(parsed.takeError()));
  owned->module = std::move(*parsed);
  return owned;
}

void dropHolder(GlobalVariable* holder) {
  Constant* list = holder->getInitializer();
  holder->eraseFromParent();
  list->destroyConstant();
}

}  // namespace

std::unique_ptr<OwnedModule> loadProgram(StringRef bitcode) {
  auto owned = parse(bitcode);
  Module& module = *owned->module;
  module.setSourceFileName("-");
  StripDebugInfo(module);
  while (!module.named_metadata_empty()) module.eraseNamedMetadata(&*module.named_metadata_begin());
  return owned;
}

std::string plainBitcode(const Module& module) {
  std::string bytes;
  raw_string_ostream stream(bytes);
  WriteBitcodeToFile(module, stream);
  return std::move(stream.str());
}

std::vector<Constant*> deadConstants(Module& module) {
  SetVector<Constant*> reached;
  for (GlobalValue& global : module.global_values()) reached.insert(&global);
  std::vector<Constant*> dead;
  for (size_t i = 0; i < reached.size(); ++i) {
    Constant* constant = reached[i];
    if (constant->use_empty() && !isa<GlobalValue>(constant) && !isa<BlockAddress>(constant)) {
      dead.push_back(constant);
    }
    for (User* user : constant->users()) {
      if (auto* outer = dyn_cast<Constant>(user)) reached.insert(outer);
    }
  }
  return dead;
}

std::string saveSnapshot(Module& module) {
  GlobalVariable* holder = nullptr;
  if (std::vector<Constant*> dead = deadConstants(module); !dead.empty()) {
    Constant* list = ConstantStruct::getAnon(dead);
    holder = new GlobalVariable(module, list->getType(), /*isConstant=*/true,
                                GlobalValue::PrivateLinkage, list, kDeadConstantHolder);
  }
  SmallVector<char, 0> bytes;
  BitcodeWriter writer(bytes);
  writer.writeModule(module, /*ShouldPreserveUseListOrder=*/true);
  writer.writeStrtab();
  if (holder) dropHolder(holder);
  return std::string(bytes.data(), bytes.size());
}

std::unique_ptr<OwnedModule> loadSnapshot(StringRef snapshot) {
  auto owned = parse(snapshot);
  if (auto* holder = owned->module->getNamedGlobal(kDeadConstantHolder)) dropHolder(holder);
  return owned;
}

}  // namespace passboard
