# Downloads Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence) from URL into FOLDER.
# The folder appears only once it is whole.
message(STATUS "Fashion-MNIST (30 MB) is missing, and will now be downloaded from ${URL}")
foreach(name train-images-idx3 train-labels-idx1 t10k-images-idx3 t10k-labels-idx1)
  file(DOWNLOAD ${URL}/${name}-ubyte.gz ${FOLDER}.partial/${name}-ubyte.gz TLS_VERIFY ON STATUS status)
  list(POP_FRONT status code)
  if(NOT code EQUAL 0)
    message(FATAL_ERROR "${name}-ubyte.gz could not be downloaded: ${status}. If you have the four "
                        "files, run: make demo ARGS=\"--data FOLDER\"")
  endif()
endforeach()
file(RENAME ${FOLDER}.partial ${FOLDER})
