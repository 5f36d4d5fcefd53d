"""The options of gcc that a recipe may hold, the likeliest to help first.

Each only turns an optimization on or off, or tunes it. None changes what the language means, the
ABI, the unwind tables or the sections that code and data go to. The first are those that helped
most often on Embench.
"""

_RANKED = """
    -fno-move-loop-invariants -fno-tree-loop-im -fno-schedule-insns2 -fno-guess-branch-probability
    -fno-tree-loop-optimize -fno-reorder-blocks -fira-algorithm=priority -fno-tree-forwprop
    --param=gcse-unrestricted-cost=0 -fno-tree-dominator-opts --param=max-inline-insns-size=20
    -fno-forward-propagate -fno-tree-reassoc -fno-tree-fre -fno-section-anchors -fschedule-insns
    -flive-range-shrinkage -fno-if-conversion -fno-tree-vrp -fno-tree-coalesce-vars -fno-tree-ter
    -fno-code-hoisting -fno-tree-sink -fno-ssa-phiopt -fno-expensive-optimizations
    -fno-cse-follow-jumps --param=max-inline-insns-size=10 -fno-inline-functions-called-once
    -fno-caller-saves -fno-optimize-sibling-calls -fno-thread-jumps -fconserve-stack
    -frename-registers --param=min-crossjump-insns=2 -flto-partition=one
    --param=uninlined-function-insns=5 -fno-inline-small-functions -fno-gcse -fno-ivopts
    -fno-tree-pre -fno-partial-inlining -fno-ipa-sra -fno-ipa-cp -fno-early-inlining -fno-tree-ch
    -fno-tree-slsr -fno-tree-scev-cprop -fno-tree-loop-ivcanon -fno-tree-sra
    -fno-rerun-cse-after-loop -fno-split-wide-types -fira-region=all -fira-region=mixed
    -fira-loop-pressure -fno-ira-hoist-pressure -fweb -fgcse-after-reload -fgcse-las -fgcse-sm
    -fno-cprop-registers -fno-if-conversion2 -fno-tree-tail-merge -fno-store-merging
    -fno-tree-switch-conversion -fno-jump-tables -fno-bit-tests -fno-auto-inc-dec
    -fno-tree-loop-distribute-patterns -fipa-pta -fno-ipa-bit-cp -fno-tree-bit-ccp -fno-tree-ccp
    -fno-tree-copy-prop -fno-ipa-vrp -fno-ipa-modref -fno-ipa-pure-const -fno-lra-remat
    -fno-isolate-erroneous-paths-dereference -fno-reorder-functions -ftree-partial-pre
    -fno-tree-cselim -ftree-cselim -fno-tree-phiprop -fno-tree-dse -fno-dse -fno-strict-aliasing
    -fno-shrink-wrap -fno-peephole2 -fno-crossjumping -fno-inline-functions -fno-ipa-icf
    -fno-tree-pta -fno-tree-dce -fno-move-loop-stores -fno-ipa-reference
    -fno-combine-stack-adjustments -fno-delete-null-pointer-checks -freorder-blocks-algorithm=stc
    -fsplit-wide-types-early -fno-ira-share-spill-slots --param=max-tail-merge-iterations=8
    --param=max-crossjump-edges=1000 --param=max-inline-insns-size=4
    --param=uninlined-function-insns=0 --param=uninlined-function-insns=10
    --param=early-inlining-insns=0 --param=large-function-insns=100 --param=large-function-growth=20
    --param=large-stack-frame=32 --param=max-inline-functions-called-once-insns=60
    --param=max-inline-functions-called-once-insns=200
    --param=max-inline-functions-called-once-loop-depth=0 --param=max-completely-peel-times=0
    --param=max-jump-thread-duplication-stmts=0 --param=iv-consider-all-candidates-bound=0
    --param=iv-always-prune-cand-set-bound=100 --param=avg-loop-niter=1
    --param=gcse-cost-distance-ratio=2 --param=gcse-cost-distance-ratio=50
    --param=case-values-threshold=3 --param=case-values-threshold=8
    --param=logical-op-non-short-circuit=0 --param=logical-op-non-short-circuit=1
    --param=max-combine-insns=2 --param=sra-max-scalarization-size-Osize=0
    --param=max-cse-path-length=2 --param=sink-frequency-threshold=100
    --param=max-rtl-if-conversion-insns=0 --param=jump-table-max-growth-ratio-for-size=150
"""
OPTIONS = tuple(_RANKED.split())
