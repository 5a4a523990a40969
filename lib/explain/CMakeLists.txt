profd_layer(explain profd_query)
