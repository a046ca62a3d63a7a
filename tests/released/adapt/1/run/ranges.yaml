parameters: {}
correlation: []
