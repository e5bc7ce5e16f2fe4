kind: ms_ssl
scales: auto
centre: false
