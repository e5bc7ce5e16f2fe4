defaults:
  - ms_ssl
  - _self_

centre: false
