//! The kfuncs that the verifier has rules of their own for: `special_kfunc_list` in
//! kernel/bpf/verifier.c.

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SpecialKfunc {
    RcuLock,
    RcuUnlock,
    PreemptDisable,
    PreemptEnable,
    CastToKernelContext,
    ReadOnlyCast,
    PacketDynptr,
    CloneDynptr,
    Slice,
    WritableSlice,
    PullData,
    SessionCookie,
    UntrustedResult,
    NumberIterator,
    New,
    Drop,
    Share,
    ListPush,
    ListPop,
    ListPeek,
    TreeAdd,
    TreeRemove,
    TreePeek,
    Throw,
    /// One whose rules kcompat does not have.
    Other,
}

impl SpecialKfunc {
    #[rustfmt::skip]
    pub fn named(name: &str) -> Option<Self> {
        use SpecialKfunc::*;
        let name = name.trim_start_matches('_').strip_prefix("bpf_")?;
        Some(match name.trim_end_matches("_impl") {
            "rcu_read_lock" => RcuLock,
            "rcu_read_unlock" => RcuUnlock,
            "preempt_disable" => PreemptDisable,
            "preempt_enable" => PreemptEnable,
            "cast_to_kern_ctx" => CastToKernelContext,
            "rdonly_cast" => ReadOnlyCast,
            "dynptr_from_skb" | "dynptr_from_skb_meta" | "dynptr_from_xdp" => PacketDynptr,
            "dynptr_clone" => CloneDynptr,
            "dynptr_slice" => Slice,
            "dynptr_slice_rdwr" => WritableSlice,
            "xdp_pull_data" => PullData,
            "session_cookie" | "session_is_return" => SessionCookie,
            "get_kmem_cache" => UntrustedResult,
            "iter_num_new" | "iter_num_next" | "iter_num_destroy" => NumberIterator,
            "obj_new" => New,
            "obj_drop" => Drop,
            "refcount_acquire" => Share,
            "list_push_front" | "list_push_back" => ListPush,
            "list_pop_front" | "list_pop_back" => ListPop,
            "list_front" | "list_back" => ListPeek,
            "rbtree_add" => TreeAdd,
            "rbtree_remove" => TreeRemove,
            "rbtree_first" | "rbtree_root" | "rbtree_left" | "rbtree_right" => TreePeek,
            "throw" => Throw,
            "arena_alloc_pages" | "arena_free_pages" | "dynptr_file_discard" | "dynptr_from_file"
            | "iter_css_task_new" | "list_add" | "list_del" | "list_empty" | "list_is_first"
            | "list_is_last" | "local_irq_restore" | "local_irq_save" | "percpu_obj_drop"
            | "percpu_obj_new" | "trap" => Other,
            // These need a program that the loader binds to a device.
            name if name.starts_with("xdp_metadata_") => Other,
            _ => return None,
        })
    }

    /// `is_bpf_graph_api_kfunc`: it may be called while a spin lock is held.
    pub fn is_for_collections(self) -> bool {
        use SpecialKfunc::*;
        matches!(
            self,
            Share | ListPush | ListPop | ListPeek | TreeAdd | TreeRemove | TreePeek
        )
    }
}
