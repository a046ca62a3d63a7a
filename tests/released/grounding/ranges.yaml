parameters:
  gravity:
    mean: -25.30625297975552
    std: 7.7809282798547885
    low: -30.0
    high: -10.055633551240135
correlation:
- - 1.0
