set_tests_properties(explain_e2e.FullDrill.QuietAllIncidents
                     explain_e2e.FullDrill.QuietHalfAnHourOfSteadyLoad PROPERTIES TIMEOUT 3600)
