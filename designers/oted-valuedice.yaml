# OTED from a few demonstrations, with ValueDICE as the behaviour policy.
backend: oted
oted:
  behaviour: valuedice
  behaviour_updates: 16000
