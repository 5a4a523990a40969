profd_test(triggers_test profd_watch)
