profd_layer(runtimes profd_unwind profd_loader PkgConfig::icu)
profd_embed_bpf(probe probe.cc)
