profd_layer(waits profd_runtimes)
profd_embed_bpf(sampler bpf_source.cc)
