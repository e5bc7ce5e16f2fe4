constant: {}
